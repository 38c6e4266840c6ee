// Building conditions, and finding one's way around regions. control_ops.td describes the ops.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// A graph.when. `predicate` is a bool scalar; the other two are promoted and broadcast.
Tensor when(Tensor predicate, Tensor value, Tensor otherwise);

/// Makes each of `writes` take place only if `predicate` holds too, and moves it to where the
/// predicate's builder stands, which must be the end of their block.
void makeConditional(llvm::ArrayRef<WriteOp> writes, Tensor predicate);

/// The code of every program, function and region in `root`, each block before those inside it.
llvm::SmallVector<mlir::Block *> blocksOf(mlir::Operation *root);

mlir::Block &bodyOf(Control op);
YieldOp yieldOf(Control op);
/// The value that `argument` stands for when its region is entered.
mlir::Value inputOf(ArgumentOp argument);
bool isCarried(ArgumentOp argument);

/// 1 unless the program runs in micro-batches. Each has an equal share of its inputs' rows.
int64_t microBatchesOf(ProgramOp program);
void setMicroBatches(ProgramOp program, int64_t count);

} // namespace dtc::graph
