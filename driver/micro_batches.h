#pragma once

#include "compiler/pipeline.h"
#include "driver/import_recipe.h"

namespace dtc {

/// Imports a recipe for its train.accumulate. The model is traced on the whole batch, which the
/// compiler then cuts, unless it couples examples: then it is traced on one micro-batch, and `warn`
/// is told so. Throws an InputError if that cannot be.
ImportedRecipe importForMicroBatches(mlir::MLIRContext &context, const Recipe &recipe,
                                     llvm::function_ref<void(const std::string &)> warn);

} // namespace dtc
