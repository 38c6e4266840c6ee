#pragma once

#include "frontends/step/import.h"

namespace dtc::fuzz {

/// Builds and verifies the whole training step.
inline void importStep(const Recipe &recipe) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  importRecipe(context, recipe);
}

} // namespace dtc::fuzz
