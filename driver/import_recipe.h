#pragma once

#include "frontends/step/import.h"

namespace dtc {

/// Opens the model, finds the types of its inputs, and builds the step. Throws an InputError if the
/// recipe, the model or the data's description is wrong.
ImportedRecipe importRecipe(mlir::MLIRContext &context, const Recipe &recipe,
                            Traced traced = Traced::WholeBatch);

} // namespace dtc
