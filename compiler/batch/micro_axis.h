// The micro-batches of a program as an axis of the mesh, whose ranks run one after another.
#pragma once

#include "compiler/sharding/propagate/solver.h"
#include "dialects/graph/control.h"
#include "dialects/graph/micro_batches.h"

namespace dtc {

/// What a value is computed from.
class Ancestry {
public:
  explicit Ancestry(graph::ProgramOp program);

  bool hasParameters(mlir::Operation *op) const { return fromParameters.contains(op); }
  /// Whether `op` is a layer: it applies parameters to what comes from the inputs.
  bool isLayer(mlir::Operation *op) const;

private:
  bool appliesParameters(mlir::Operation *op) const;

  llvm::DenseSet<mlir::Operation *> fromParameters, fromInputs;
  /// Single numbers to which parameters were applied. One may be a weighted loss, or the scale of
  /// a norm of one channel; only the second goes on into a larger tensor.
  llvm::DenseSet<mlir::Operation *> scales;
};

class MicroAxis {
public:
  /// Decides how the ops of a flat program, after autodiff, run along the axis.
  MicroAxis(graph::ProgramOp program, int64_t count);

  /// An op through which examples affect each other in a way that micro-batches cannot afford, or
  /// null. That is a total over the rows that goes into a layer, as batch norm's does, or learned
  /// rows that meet each other, as in a contrastive loss. A total that only goes into the loss is
  /// none: an earlier loop computes it, which for a count of labels costs next to nothing.
  mlir::Operation *findCoupling() const;
  /// Rewrites the program for one micro-batch. It computes what it did before, coupled or not.
  void cut() &&;

private:
  graph::ProgramOp program;
  dist::AxisAttr axis;
  PlacementSolver solver;
};

/// Replaces each input, which has the rows of one micro-batch, with the current ones of all
/// `count`.
void widenInputs(graph::ProgramOp program, int64_t count);

} // namespace dtc
