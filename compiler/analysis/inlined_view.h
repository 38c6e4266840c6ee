// A program seen as if each of its functions were inlined once.
//
// The output of a block then flows both into that block's own input and into what follows the last
// call, so the view may have cycles:
//
//   embedding --> block --> head
//              ^--------'
#pragma once

#include "dialects/graph/calls.h"

namespace dtc {

/// It remembers its answers, so it is stale once ops are added or operands changed.
class InlinedView {
public:
  explicit InlinedView(graph::ProgramOp program);

  /// In order, and without calls, functions and suspends.
  llvm::ArrayRef<mlir::Operation *> ops() const { return order; }
  template <typename Op>
  llvm::SmallVector<Op> opsOf() const {
    llvm::SmallVector<Op> found;
    for (mlir::Operation *op : order)
      if (auto wanted = mlir::dyn_cast<Op>(op))
        found.push_back(wanted);
    return found;
  }
  /// How often `op` runs in the program: once for each call of its function.
  int64_t runsOf(mlir::Operation *op) const { return calls.lookup_or(op->getParentOp(), 1); }

  /// As graph::sourcesOf, but the first is that of the steady state: what one block hands to the
  /// next comes before what the caller hands to the first.
  llvm::SmallVector<mlir::Value, 2> sourcesOf(mlir::Value value) const;
  llvm::SmallVector<mlir::OpOperand *, 4> usesOf(mlir::Value value) const;
  /// `use` itself, or for the operand of a call or a suspend, the uses on the other side.
  llvm::SmallVector<mlir::OpOperand *, 4> usesThrough(mlir::OpOperand &use) const;

private:
  llvm::SmallVector<mlir::Operation *> order;
  /// By function.
  llvm::DenseMap<mlir::Operation *, int64_t> calls;
  /// By the suspend that ends their stage.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<graph::CallOp>> callers;
  mutable llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> knownSources;
  mutable llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::OpOperand *, 4>> knownUses;
};

inline bool isInFunction(mlir::Operation *op) {
  return mlir::isa<graph::FuncOp>(op->getParentOp());
}

} // namespace dtc
