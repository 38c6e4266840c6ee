// Finds the first values of a model's tensors in the files that `model.weights` names.
#pragma once

#include "formats/recipe/recipe.h"
#include "formats/weights/pieces.h"

namespace dtc::weights {

/// A parameter, a buffer or a constant.
struct ModelTensor {
  /// Its state's name, and then those that are tied to it.
  std::vector<std::string> names;
  TensorSpec spec;
  bool isParameter = false;
  /// If not, it keeps the model's own values, and whatever the file has for it is passed over.
  bool isLoaded = false;
  bool hasOwnValues = true;
};

/// Whether a glob of `model.fresh` matches one of the names.
bool isFresh(const Recipe::Model &table, const std::vector<std::string> &names);

/// The pieces of each tensor that is loaded. One InputError names all that does not fit.
PiecesByState locate(const Recipe::Model &table, const std::vector<ModelTensor> &model);

/// For a run: the pieces that must stand in for the plan's, because `table` names other weights
/// than it was compiled with, or because those were absent then. Usually none.
PiecesByState relocate(const Recipe::Model &table, const fb::PlanT &plan);

} // namespace dtc::weights
