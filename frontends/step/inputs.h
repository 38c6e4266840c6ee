#pragma once

#include "frontends/recipe/recipe.h"
#include "frontends/step/model.h"

namespace dtc {

/// The type of one example for each input that the model gets. The model decides, or else
/// `data.shapes`; the training data is opened only if they leave something open.
std::map<std::string, TensorSpec> resolveInputs(const Recipe &recipe,
                                                const std::vector<Model::Input> &inputs);

} // namespace dtc
