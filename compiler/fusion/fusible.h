// Which ops a generated kernel can compute, and how.
#pragma once

#include "compiler/analysis/aliases.h"

namespace dtc::fusion {

/// Whether computing the function again costs less than loading its result.
bool isCheap(graph::Function function);
/// Choosing among many parts at each element would take quadratic time. Such a concatenation is cut
/// into equal pieces instead, and its kernel copies one element of each at every point. Returns
/// their shape, or nothing for any other op.
std::optional<graph::Dims> pieceOf(mlir::Operation *op);
/// The tensor to which the scatter is added, if one kernel does both. It can then work in place.
mlir::Value addendOf(graph::ScatterOp scatter);
/// Whether a kernel.loops can compute the op.
bool isFusible(mlir::Operation *op);
/// The tensor whose memory a value is, once reshapes are looked through.
mlir::Value unshaped(mlir::Value value);

} // namespace dtc::fusion
