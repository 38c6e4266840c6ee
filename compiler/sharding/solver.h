// Chooses how each op of a program runs along one axis of the mesh.
#pragma once

#include "compiler/sharding/parts.h"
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
    dist::Placement result;
  };
  using Filter = llvm::function_ref<bool(mlir::Operation *)>;

  PlacementSolver(mlir::Block &code, dist::AxisAttr axis);

  void fix(mlir::Operation *op, Choice choice) { choices.try_emplace(op, std::move(choice)); }
  void reopen(mlir::Operation *op) { choices.erase(op); }
  /// Lets the eligible open ops take over their neighbours' splits, until none can.
  void spreadSplits(Filter isEligible);
  /// Lets the eligible open ops that are linear work on the terms of sums, so that terms are added
  /// up locally before they travel.
  void deferSums(Filter isEligible);

  dist::Placement placementOf(mlir::Value value) const;
  dist::Placement demandOf(mlir::OpOperand &operand) const;

private:
  bool isOpen(mlir::Operation *op) const { return !choices.contains(op); }
  std::optional<Choice> choiceWith(mlir::Operation *op, unsigned tensor,
                                   dist::SplitAttr split) const;
  int64_t bytesMoved(mlir::Operation *op, const Choice &choice) const;
  dist::SplitAttr splitDemandedOf(mlir::Value value) const;
  bool followOperands(mlir::Operation *op);
  bool followUsers(mlir::Operation *op);

  mlir::Block &code;
  dist::AxisAttr axis;
  dist::Placement replicated;
  llvm::DenseMap<mlir::Operation *, Choice> choices;
};

} // namespace dtc
