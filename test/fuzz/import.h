#pragma once

#include "driver/import_recipe.h"

namespace dtc::fuzz {

/// Builds and verifies the whole training step.
inline void importWholeStep(const Recipe &recipe) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  importRecipe(context, recipe);
}

} // namespace dtc::fuzz
