// The micro-batches of a program as an axis of the mesh, whose ranks run one after another.
#pragma once

#include "compiler/sharding/propagate/propagation.h"
#include "dialects/graph/control.h"
#include "dialects/graph/micro_batches.h"

namespace dtc {

class MicroAxis {
public:
  /// Decides how the ops of a program run along the axis, with the driver that all axes use.
  MicroAxis(graph::ProgramOp program, int64_t count);

  /// An op through which examples affect each other in a way that micro-batches cannot afford, or
  /// null; see coupling.cpp. The program may still have its graph.gradient.
  mlir::Operation *findCoupling();
  /// Rewrites the program for one micro-batch. It computes what it did before, coupled or not.
  void cut() &&;

private:
  AxisDescription axis;
  StatePlacements states;
  Propagation step;
};

/// Replaces each input, which has the rows of one micro-batch, with the current ones of all
/// `count`.
void widenInputs(graph::ProgramOp program, int64_t count);

/// Gives the users that `value` has now what `change` makes of it.
void interpose(mlir::Value value, llvm::function_ref<graph::Tensor(graph::Tensor)> change);

/// Whether `op` is linear in the flagged operands taken together, up to rounding.
bool isLinearIn(mlir::Operation *op, llvm::ArrayRef<bool> operands);

} // namespace dtc
