// How a step is laid out: all that changes its speed and its memory, and nothing that changes its
// mathematics. A search varies this, and compiles the same imported module for each value.
#pragma once

#include "formats/recipe/recipe.h"

namespace dtc {

struct Strategy {
  /// `Listed` is the modules that the recipe names, which may be none.
  enum class Recompute : uint8_t { Listed, Auto, All };

  /// The mesh, as [parallel] describes it.
  int64_t dataRanks = 1;
  int64_t tensorRanks = 1;
  int64_t expertRanks = 1;
  std::optional<int64_t> shardRanks;
  int64_t zeroStage = 0;

  int64_t microBatches = 1;
  Recompute recompute = Recompute::Listed;
  /// For `Auto`, from 0 to 1.
  double recomputeLevel = 0;
  bool offloadsOptimizer = false;
  bool offloadsParameters = false;
  bool offloadsActivations = false;
  /// Absent: the compiler's usual share.
  std::optional<int64_t> overlapBytes;

  /// What the recipe says, with defaults for the keys that it leaves open.
  static Strategy of(const Recipe &recipe);
  /// Its values for those open keys.
  Setting::Table choicesFor(const Recipe &recipe) const;
};

} // namespace dtc
