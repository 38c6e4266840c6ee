// Chooses how each op of a program runs along one axis of the mesh.
//
// An op is *open* until it has a *choice*: a placement for each of its operands and results, which
// one of its factors allows. Seeds fix the first choices, and sweeps then let open ops take over
// the splits of their neighbours. Take a layer and its gradient, with the rows of %x as the seed:
//
//                            choice after the sweeps                 why
//   %x = input               -> rows                                 the seed
//   %y = dot %x, %w          rows, replicated -> rows                follows its operand
//   %b = broadcast %bias     replicated -> rows                      follows its user
//   %z = add %y, %b          rows, rows -> rows                      follows its operand
//   %g = dot %z, %x          rows, rows -> pending sum               sums over the split factor
//   %n = mul %g, %rate       open, so it runs whole on every rank
//
// %n needs whole what %g gives as partial sums, so a reshard goes between them and becomes an
// all-reduce. Any set of choices is correct in this way. The sweeps only look for one that needs
// few reshards, and they never revise a choice.
//
// The body of a function is solved once for all its calls, as InlinedView shows it.
#pragma once

#include "compiler/analysis/inlined_view.h"
#include "compiler/analysis/parts.h"
#include "dialects/dist/dist.h"

namespace dtc {

class PlacementSolver {
public:
  struct Choice {
    /// What the op needs of each operand. It needs those whole that are left out at the end.
    llvm::SmallVector<dist::Placement, 2> operands;
    llvm::SmallVector<dist::Placement, 1> results;

    bool operator==(const Choice &) const = default;
    bool leavesTerms() const { return llvm::any_of(results, llvm::IsaPred<dist::PendingAttr>); }
  };
  using Filter = llvm::function_ref<bool(mlir::Operation *)>;

  PlacementSolver(const InlinedView &view, dist::AxisAttr axis);

  dist::AxisAttr getAxis() const { return axis; }
  /// From now on, any lookup may run on a part of its table.
  void allowSplitTables() { splitsTables = true; }

  bool isOpen(mlir::Operation *op) const { return !choices.contains(op); }
  /// Leaves an op that is not open as it is.
  void fix(mlir::Operation *op, Choice choice) { choices.try_emplace(op, std::move(choice)); }
  void reopen(mlir::Operation *op) { choices.erase(op); }
  /// Gives `op` a choice that its neighbours follow, but that lasts only until `dropHints`.
  void hint(mlir::Operation *op, Choice choice);
  void dropHints();

  /// The choice under which one of the op's tensors has `split`, if its factors allow one.
  std::optional<Choice> choiceWith(mlir::Operation *op, unsigned tensor, dist::SplitAttr split,
                                   bool maySplitTable = false) const;

  /// Lets the eligible open ops take over their neighbours' splits, until none can.
  void spreadSplits(Filter isEligible);
  /// Likewise, but only from users to the ops that serve them.
  void pullSplits(Filter isEligible);
  /// Lets the eligible open ops work on the terms of a pending reduction where they can, so that
  /// terms are combined locally before they travel.
  void deferReductions(Filter isEligible);
  /// The reduction that is pending on `operand`, if its owner is all that waits for it. Terms with
  /// another user, or from another phase, are reduced where they arise, so deferring gains nothing.
  dist::PendingAttr deferrableIn(mlir::OpOperand &operand) const;

  /// `value`, or if it comes through a call, the first of its sources whose op has a choice.
  mlir::Value sourceOf(mlir::Value value) const;
  dist::Placement placementOf(mlir::Value value) const;
  dist::Placement demandOf(mlir::OpOperand &operand) const;

private:
  /// The bytes that must be made whole, and then those that only change hands.
  std::pair<int64_t, int64_t> costOf(mlir::Operation *op, const Choice &choice) const;
  dist::SplitAttr splitDemandedOf(mlir::Value value) const;
  bool followOperands(mlir::Operation *op);
  bool followUsers(mlir::Operation *op);
  bool defer(graph::Shardable op, dist::PendingAttr pending);

  const InlinedView &view;
  dist::AxisAttr axis;
  bool splitsTables = false;
  dist::Placement replicated;
  llvm::DenseMap<mlir::Operation *, Choice> choices;
  llvm::SmallVector<mlir::Operation *> hinted;
};

} // namespace dtc
