#pragma once

#include "mlir/Pass/PassManager.h"

namespace dtc::fusion {

/// Adds the module passes that turn graph primitives into kernels and calls of them.
void addPasses(mlir::OpPassManager &passes);

} // namespace dtc::fusion
