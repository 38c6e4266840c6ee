// `model.weight_rules`, which turn a file's names and layouts into the model's.
#pragma once

#include "formats/recipe/recipe.h"
#include "formats/weights/file_tensor.h"

namespace dtc::weights {

using Shapes = std::map<std::string, std::vector<int64_t>>;

/// Applies the rules in order, each to what the earlier ones left. `model` sizes the parts of a
/// split that yields the model's own names.
FileTensors applyRules(const Recipe::Model &table, FileTensors tensors, const Shapes &model);

} // namespace dtc::weights
