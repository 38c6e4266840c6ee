// Makes a model's state start from `model.weights`.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/recipe/recipe.h"

namespace dtc {

/// Gives each parameter and buffer that is not fresh its pieces of the files, in place of the
/// model's own first value. Call it before anything else uses those values. It leaves a state
/// without pieces only where the weights may be absent until the run; see weights::relocate.
/// That takes a recipe that states the shapes of its data.
void attachWeights(const Recipe::Model &table, bool areShapesStated, mlir::ModuleOp module);

} // namespace dtc
