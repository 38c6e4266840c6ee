// Keys of the update that the recipe sets to no effect.
#pragma once

#include "frontends/lang/settings.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc {

/// Warns of each of `chosen` that neither reaches a result of `module` nor decided an `if`.
void warnOfIdleKeys(mlir::ModuleOp module, llvm::ArrayRef<lang::Hyperparameter> chosen);

} // namespace dtc
