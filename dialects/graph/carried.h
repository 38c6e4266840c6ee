// State that each row of a batch hands to that row of the next, such as an RNN's. It is `per_row`,
// and passes treat a read of it like an input.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// Whether `op` is an input or a read of per-row state: the batch is its result's dimension 0.
inline bool bringsRows(mlir::Operation *op) {
  auto read = mlir::dyn_cast<ReadOp>(op);
  return read ? read.getPerRow() : mlir::isa<InputOp>(op);
}

} // namespace dtc::graph
