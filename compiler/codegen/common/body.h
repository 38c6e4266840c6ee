// What the ops of a kernel's body mean, however a target arranges the loops.
#pragma once

#include "compiler/codegen/common/instruction_set.h"
#include "dialects/kernel/kernel.h"

namespace dtc::codegen {

Lanes valueOf(kernel::ConstantOp op, Builder &b);
/// Every op rounds, so that a result does not depend on what was fused.
Lanes valueOf(kernel::ApplyOp op, llvm::ArrayRef<Lanes> operands, const InstructionSet &set);

/// What a running total starts from, in a type wide enough for that many terms.
Lanes identityOf(kernel::ReduceOp op, int64_t terms, Builder &b);
Lanes combine(graph::Reduction reduction, Lanes x, Lanes y);
inline Lanes combine(kernel::ReduceOp op, Lanes x, Lanes y) {
  return combine(op.getReduction(), x, y);
}

/// sum(exp(x - shift)), where the shift follows from max(x), as in a softmax. It can be taken in
/// the pass of that maximum: relative to the maximum so far, and rescaled whenever that grows.
struct RunningSum {
  kernel::ReduceOp maximum;
  mlir::Value shift;
};

/// The passes over the sequential loops that a work item takes. Each reduction shares one with the
/// others that are ready by then. Stores come last in the last pass, which is what lets outputs
/// overwrite inputs.
struct Passes {
  explicit Passes(kernel::LoopsOp kernel, bool takesRunningSums = false);

  struct Pass {
    llvm::SmallVector<kernel::ReduceOp> reductions;
    llvm::SmallVector<kernel::StoreSumOp> sums;
    llvm::SmallVector<kernel::StoreOp> stores;
  };
  llvm::SmallVector<Pass, 3> inOrder;
  /// Of one value for each work item.
  llvm::SmallVector<kernel::StoreOp> finalStores;
  /// Of the reductions that are taken in that way.
  llvm::DenseMap<mlir::Operation *, RunningSum> runningSums;
  /// The first pass in which each value is known.
  llvm::DenseMap<mlir::Value, size_t> knownFrom;
};

} // namespace dtc::codegen
