// Putting a block in order after a pass has rewired it.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// Erases the unused ops of a block in which each op follows its operands.
void eraseUnusedOps(mlir::Block &code);
/// Leaves only the first read of each state, so that its gradient counts the uses of all of them.
/// Returns those reads, by the names of their states.
llvm::StringMap<mlir::Value> mergeReads(mlir::Block &code);
enum class Merging : unsigned char { WithinPhases, AcrossPhases };
/// Value numbering, in the block and in those inside it. Of the ops that compute the same from the
/// same operands, the first stays, with its own origin.
void mergeEqualOps(mlir::Block &code, Merging merging);
/// Moves ops down as little as it takes for each to follow its operands.
void restoreDataflowOrder(mlir::Block &code);

} // namespace dtc::graph
