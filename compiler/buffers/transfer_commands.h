// What buffer assignment makes of the transfer dialect.
#pragma once

#include "dialects/plan/plan.h"
#include "dialects/transfer/transfer.h"

namespace dtc::offload {

/// Writes the plan's commands for an op of the transfer dialect. Returns false for any other.
/// `bufferOf` gives the plan.buffer of each operand and result.
bool writeCommands(mlir::Operation *op, mlir::ImplicitLocOpBuilder &b,
                   llvm::function_ref<mlir::Value(mlir::Value)> bufferOf,
                   mlir::SymbolTableCollection &symbols);

} // namespace dtc::offload
