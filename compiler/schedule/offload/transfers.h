// What the steps of the offload pass share.
#pragma once

#include "dialects/transfer/transfer.h"

namespace dtc::offload {

/// Hands out *places*, which are the offsets of tensors in offload memory.
struct Places {
  int64_t take(mlir::Type tensor);

  int64_t end = 0;
};

/// The uses of a value under any of its aliases.
llvm::SmallVector<mlir::OpOperand *> usesOf(mlir::Value root);
/// Swaps `value` out once it exists and the ops that work on `old`, which may be null, are done.
void swapOutOver(mlir::Value value, int64_t place, mlir::Value old, graph::Origin origin);
/// Removes swap-ins and aliases that nothing uses, and swap-outs of what their place holds already.
void removeNeedlessTransfers(mlir::Block &code);

} // namespace dtc::offload
