// What comes before and after a PlacementSolver.
#pragma once

#include "compiler/sharding/propagate/solver.h"

namespace dtc {

/// The read that `value` is, or is a narrowing cast of; otherwise null. A gather of state waits for
/// such a cast, which halves its bytes.
graph::ReadOp readBehind(mlir::Value value);

/// Gives each user its own copy of each broadcast and iota, so that each can be placed as its user
/// likes. Views of state are copied too, so that no gathered state is kept alive by a view.
void copyPerUse(graph::ProgramOp program);

struct ReshardOptions {
  /// Whether the backward pass gathers activations anew, so that only their parts are kept for it.
  bool regathers = false;
  /// Whether a user needs a split value whole against the layout's intent; see `dist.forced`.
  llvm::function_ref<bool(mlir::OpOperand &)> isForced;
};

/// Writes the solver's choices on the ops, and puts a `dist.reshard` wherever two disagree.
void insertReshards(graph::ProgramOp program, const InlinedView &view,
                    const PlacementSolver &solver, const ReshardOptions &options);

} // namespace dtc
