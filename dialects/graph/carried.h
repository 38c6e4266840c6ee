// State that each row of a batch hands to that row of the next, such as an RNN's. Passes treat a
// read of it like an input.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// Begins the names of `carried` and `transient` state, and of no other.
inline constexpr llvm::StringLiteral kCarriedPrefix = "carried/";

inline bool namesCarriedState(llvm::StringRef name) { return name.starts_with(kCarriedPrefix); }

/// Whether `op` is an input or a read of carried state: the batch is its result's dimension 0.
inline bool bringsRows(mlir::Operation *op) {
  auto read = mlir::dyn_cast<ReadOp>(op);
  return read ? namesCarriedState(read.getState()) : mlir::isa<InputOp>(op);
}

} // namespace dtc::graph
