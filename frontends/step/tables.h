// The parts of a recipe that say what a step computes. None of them says where it runs.
#pragma once

#include "formats/recipe/recipe.h"

namespace dtc {

struct UpdateTables {
  const Recipe::Train &train;
  const Recipe::Optimizer &optimizer;
  const Recipe::Preconditioner &preconditioner;
  const Recipe::Schedule &schedule;
  /// Whether to compute the gradient's norm even where nothing else needs it.
  bool reportsGradNorm = false;
};

struct StepTables : UpdateTables {
  const Recipe::Model &model;
  const Recipe::Data &data;
  const Recipe::Eval &eval;
};

} // namespace dtc
