// Builds a graph.scan, or rebuilds one, from ops that stand in the block around it.
//
// One step is written as plain ops, on stand-ins for the carried values and for the slices.
// `finish` then moves into a body just the ops that depend on a stand-in. So what is the same in
// every step stays before the scan, and what uses the scan's results ends up after it:
//
//   ScanBuilder scan(b, steps, /*reverse=*/false);
//   Tensor h(b, scan.carry(first)), x(b, scan.slice(xs));
//   Tensor next = h * (decay * 0.5) + x;      // `decay * 0.5` is computed once
//   scan.setNext(0, next);
//   Value all = scan.stack(next, b);
//   scan.finish();                            // Users of `all` now use a result of the scan
#pragma once

#include "dialects/graph/scan.h"

namespace dtc::graph {

class ScanBuilder {
public:
  /// Chooses the ops outside of which the body gets a copy, in place of an invariant input.
  using Filter = llvm::function_ref<bool(mlir::Operation *)>;

  /// All is built at the insertion point of `b`.
  ScanBuilder(Builder &b, int64_t steps, bool reverse);
  /// Starts from a copy of `old`.
  ScanBuilder(Builder &b, ScanOp old);
  ScanBuilder(const ScanBuilder &) = delete;
  ScanBuilder &operator=(const ScanBuilder &) = delete;
  ~ScanBuilder();

  /// These two return stand-ins. A carried value stays as it is, unless `setNext` says otherwise.
  mlir::Value carry(mlir::Value first);
  mlir::Value slice(mlir::Value whole);
  void setNext(int64_t carried, mlir::Value next) { yielded->setOperand(carried, next); }
  /// The values that `step` takes in all the steps. Ops that this needs are built with `user`.
  mlir::Value stack(mlir::Value step, Builder &user);
  /// A new stacked result, even if an equal one is there.
  mlir::Value addStack(mlir::Value step);

  /// Inputs and results are numbered as a graph.scan's are, and there are no invariants yet.
  int64_t numCarried() const { return carried; }
  mlir::ValueRange inputs() const { return given->getOperands(); }
  llvm::ArrayRef<mlir::Value> arguments() const { return standIns; }
  mlir::ValueRange yields() const { return yielded->getOperands(); }
  /// Stand-ins too, which are gone after `finish`.
  llvm::ArrayRef<mlir::Value> results() const { return futures; }
  /// The ops before the insertion point that depend on `arguments`, in their order.
  llvm::SmallVector<mlir::Operation *> stepOps() const;
  /// The ops that were copied from the old body, whether they depend on `arguments` or not.
  llvm::ArrayRef<mlir::Operation *> clonedOps() const { return cloned; }

  /// It erases no op of the step. Numbers and their broadcasts are always copied into the body.
  ScanOp finish(Filter isCopied = nullptr);

  Builder &b;
  const int64_t steps;
  const bool reverse;

private:
  mlir::Value newFuture(mlir::Type type);
  llvm::SmallVector<mlir::Operation *> dependentsOf(mlir::ValueRange values) const;

  Origin origin;
  /// Holds the futures, and two ops whose operands are the inputs and what a step yields. Being
  /// operands, those follow when a value is replaced.
  mlir::Block aside;
  mlir::Operation *given, *yielded;
  int64_t carried = 0;
  llvm::SmallVector<mlir::Value> standIns, futures;
  llvm::SmallVector<mlir::Operation *> cloned;
};

/// Replaces each scan in `root`, innermost first, with what `edit` makes of it.
void editScans(mlir::Operation *root, llvm::function_ref<void(ScanBuilder &)> edit);
/// Likewise, and erases all that is unused in the scans and in the blocks around them.
void rebuildScans(mlir::Operation *root, llvm::function_ref<void(ScanBuilder &)> edit,
                  ScanBuilder::Filter isCopied = nullptr);

} // namespace dtc::graph
