// Runs one op of a scan's step for all the steps at once.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// An operand for all steps: one entry for each along dimension 0, or one value that they share.
struct Steps {
  mlir::Value value;
  bool isStacked;
};

/// `isStacked` says it for each operand.
bool canVectorize(mlir::Operation *op, llvm::ArrayRef<bool> isStacked);
/// The results of `op` in all `steps` steps, stacked. At least one operand is stacked.
mlir::Value vectorize(graph::Builder &b, mlir::Operation *op, llvm::ArrayRef<Steps> operands,
                      int64_t steps);

/// Whether the op sums over an index of all its operands, which time can then join.
bool canContractSteps(mlir::Operation *op);
/// The sum of the results of `op` over all steps, from stacks of all its operands.
mlir::Value contractSteps(graph::Builder &b, mlir::Operation *op,
                          llvm::ArrayRef<mlir::Value> stacks);

/// The operand with an entry for each step.
mlir::Value stackOf(graph::Builder &b, Steps operand, int64_t steps);

} // namespace dtc
