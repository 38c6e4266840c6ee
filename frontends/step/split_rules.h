#pragma once

#include "formats/recipe/recipe.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc {

/// Pins the parameters that the rules of `parallel.split` match. For each axis, the first match
/// wins. Throws for a rule that matches nothing, or names a dimension that a parameter lacks.
void applySplitRules(const Recipe::Parallel &parallel, mlir::ModuleOp module);

} // namespace dtc
