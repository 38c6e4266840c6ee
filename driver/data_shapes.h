// Asks the data for the sizes and types that the front ends need.
#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/step/model.h"

namespace dtc {

/// The recipe with numbers for those arguments of the model that are the strings "data.classes" or
/// "data.vocabulary_size". The training data is opened only if the recipe does not state them.
Recipe withSizesOfData(Recipe recipe);

/// The type of one example for each input that the model gets. The model decides, or else
/// `data.shapes`, or else the format and the transforms; the training data is opened only if they
/// leave something open.
std::map<std::string, TensorSpec> resolveInputs(const Recipe::Data &table,
                                                const std::vector<Model::Input> &inputs);

} // namespace dtc
