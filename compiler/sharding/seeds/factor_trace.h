// Follows one index, such as the heads of an attention layer, through all the ops that carry it.
//
// In an MLP, the trace of dimension 1 of %h is every op that is marked here. It starts and ends
// where the index is made or summed over, so splitting it costs one all-reduce in each direction:
//
//   %up   = read @up                *   [hidden, width]
//   %h    = dot %x, %up             *   [rows, hidden]
//   %a    = map tanh(%h)            *
//   %down = read @down              *   [width, hidden]
//   %y    = dot %a, %down           *   a pending sum
//   %z    = add %x, %y
//
// The trace goes on through the backward pass in the same way, but stops before the update.
#pragma once

#include "compiler/sharding/propagate/propagation.h"

namespace dtc {

/// Whether `op` may as well run on the terms of its operands as on their sums, up to rounding.
bool worksOnTerms(mlir::Operation *op);

/// Ops that can run split in step with each other. Its costs are for one rank, and count an op of a
/// function once for each call.
struct FactorTrace {
  llvm::MapVector<mlir::Operation *, PlacementSolver::Choice> choices;

  double flopsSaved(const Propagation &step) const;
  double bytesSaved(const Propagation &step) const;
  /// What it costs to finish the trace's sums, and to gather its values for the model's ops that
  /// are open and outside it.
  double bytesMoved(const Propagation &step) const;

  /// Gives the open ops their choices, unless a weight or a costly op has one already.
  bool tryToFix(PlacementSolver &solver) const;
};

class FactorTracer {
public:
  using Start = std::pair<mlir::Value, dist::SplitAttr>;
  enum class Action : uint8_t { Join, Skip, Abandon };
  /// Says what to do about each op of the model that the trace reaches and that could be cut.
  using Policy = llvm::function_ref<Action(mlir::Operation *, const PlacementSolver::Choice &)>;

  explicit FactorTracer(Propagation &step) : step(step) {}

  /// Nothing if it is abandoned. A start that an earlier trace has met is skipped, so that trying
  /// every dimension of a program takes linear time.
  std::optional<FactorTrace> trace(llvm::ArrayRef<Start> starts, Policy policy);

private:
  Propagation &step;
  llvm::DenseSet<Start> met;
};

} // namespace dtc
