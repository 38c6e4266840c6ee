// Chooses how each op of a program runs along one axis of the mesh.
#pragma once

#include "compiler/analysis/parts.h"
#include "dialects/dist/dist.h"

namespace dtc {

/// An op is open until it is given a choice, which the sweeps never revise. An op that stays open
/// runs whole on every rank. Any set of choices is correct, because reshards make up for every
/// disagreement; the sweeps only look for choices that need few of them.
class PlacementSolver {
public:
  struct Choice {
    /// What the op needs of each operand.
    llvm::SmallVector<dist::Placement, 2> operands;
    llvm::SmallVector<dist::Placement, 1> results;

    bool operator==(const Choice &) const = default;
    bool leavesTerms() const { return llvm::any_of(results, llvm::IsaPred<dist::PendingAttr>); }
  };
  using Filter = llvm::function_ref<bool(mlir::Operation *)>;

  /// With `splitsTables`, a lookup may run on a part of its table.
  PlacementSolver(mlir::Block &code, dist::AxisAttr axis, bool splitsTables = false);

  dist::AxisAttr getAxis() const { return axis; }
  bool isOpen(mlir::Operation *op) const { return !choices.contains(op); }
  /// Leaves an op that is not open as it is.
  void fix(mlir::Operation *op, Choice choice) { choices.try_emplace(op, std::move(choice)); }
  void reopen(mlir::Operation *op) { choices.erase(op); }
  /// The choice under which one of the op's tensors has `split`, if its factors allow one.
  std::optional<Choice> choiceWith(mlir::Operation *op, unsigned tensor,
                                   dist::SplitAttr split) const;

  /// Lets the eligible open ops take over their neighbours' splits, until none can.
  void spreadSplits(Filter isEligible);
  /// Likewise, but only from users to the ops that serve them.
  void pullSplits(Filter isEligible);
  /// Lets the eligible open ops that are linear work on the terms of sums, so that terms are added
  /// up locally before they travel.
  void deferSums(Filter isEligible);

  dist::Placement placementOf(mlir::Value value) const;
  dist::Placement demandOf(mlir::OpOperand &operand) const;

private:
  /// The bytes that must be made whole, and then those that only change hands.
  std::pair<int64_t, int64_t> costOf(mlir::Operation *op, const Choice &choice) const;
  dist::SplitAttr splitDemandedOf(mlir::Value value) const;
  bool followOperands(mlir::Operation *op);
  bool followUsers(mlir::Operation *op);

  mlir::Block &code;
  dist::AxisAttr axis;
  bool splitsTables;
  dist::Placement replicated;
  llvm::DenseMap<mlir::Operation *, Choice> choices;
};

} // namespace dtc
