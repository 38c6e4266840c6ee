// Questions about a graph.scan, which scan_ops.td describes.
#pragma once

#include "dialects/graph/control.h"
#include "dialects/graph/cut.h"

namespace dtc::graph {

/// The type of one entry along dimension 0.
mlir::RankedTensorType stepTypeOf(mlir::Type stacked);
mlir::RankedTensorType stackedTypeOf(mlir::Type step, int64_t steps);

/// Whether the argument is one step's entry of a sliced input of a scan.
bool isSliced(ArgumentOp argument);

/// Replaces the scan with one that lacks the inputs, the results and the ops that no used result
/// depends on, and returns that. One without any used result is left as it is.
ScanOp simplifyScan(ScanOp op, mlir::RewriterBase &rewriter);

/// `cutThrough` for a scan. The part must pass through every op of the body that it meets, and none
/// may reduce over it.
std::optional<Cut> cutThroughBody(ScanOp scan, unsigned tensor, DimPart part);

} // namespace dtc::graph
