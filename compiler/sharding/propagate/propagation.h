// The one driver that decides where a program's values lie along an axis, whatever its kind.
//
// An axis is data: what it splits, and a list of *seeds* in order of priority. A seed makes a few
// decisions, and the driver propagates them before the next seed is asked. No decision is taken
// back by a later seed, except by `experts`. Here is a step along a data axis under ZeRO-3:
//
//   seed     decides                        propagation then finds
//   inputs   %x is split by rows            %y = dot %x, %w is split by rows, and needs %w whole;
//                                           %g = dot %dy, %x is a pending sum
//   sums     %h = add %g, %g2 takes terms   %h is a pending sum too
//   zero     @w and @m are split            %new = sub %w, mul(%rate, add %m, %h) is split like
//   them
//
// Where two decisions meet there is a reshard: %w is all-gathered for %y, and %h is
// reduce-scattered for the update. With `zero` before `inputs`, the weights would have claimed the
// model's ops instead.
//
// mesh.cpp describes the axes of a job, and seeds/seeds.h lists the seeds.
#pragma once

#include "compiler/analysis/batch_rows.h"
#include "compiler/analysis/layer_analysis.h"
#include "compiler/sharding/propagate/solver.h"
#include "compiler/sharding/propagate/state_placements.h"

namespace dtc {

/// All that propagation knows of an axis.
struct AxisDescription {
  /// Its name, its ranks, and the dimension of the inputs that it splits.
  dist::AxisAttr attribute;
  /// The ZeRO stage of its ranks. It is 0 if they shard no state.
  int64_t zero = 0;
  /// The kinds of `dist.pins` that it honours, the strongest first.
  llvm::SmallVector<std::string> pins;
  /// By name, the strongest first.
  llvm::SmallVector<std::string> seeds;

  /// The dimension of `state` that must be split, or dist::kNoDim, if a pin says so.
  std::optional<int64_t> pinOf(graph::StateOp state) const;
};

/// Whether `op` gives state its values, as opposed to running the model.
bool setsState(mlir::Operation *op);
inline bool runsModel(mlir::Operation *op) { return !setsState(op); }

/// The decisions for one program along one axis. Seeds work on its public members.
class Propagation {
public:
  /// Takes all decisions. It changes the program only by `copyPerUse`.
  Propagation(graph::ProgramOp program, const AxisDescription &axis, StatePlacements &states);

  /// Writes the decisions into the program. With `marksForced`, it also sets `dist.forced`.
  void insertReshards(bool marksForced) &&;

  bool trains() const;
  /// Whether `op` is placed together with the state, and not with the model. Besides the ops that
  /// set state, from ZeRO stage 2 those are the accumulators of gradients.
  bool followsState(mlir::Operation *op) const;
  const LayerAnalysis &layers();
  /// The parts of `value` that run over the rows of a micro-batch, or over their groups.
  llvm::ArrayRef<graph::DimPart> rowsOf(mlir::Value value);

  graph::ProgramOp program;
  const AxisDescription &axis;
  StatePlacements &states;
  const InlinedView view;
  PlacementSolver solver;
  /// Ops whose results are split only until the next layer, which is meant to gather them.
  llvm::DenseSet<mlir::Operation *> gatheredByLayers;
  /// See ReshardOptions.
  bool regathers = false;

private:
  void fixAccesses();
  void spreadThroughUpdate();
  bool isForced(mlir::OpOperand &use);

  llvm::DenseSet<mlir::Operation *> accumulated;
  std::optional<LayerAnalysis> knownLayers;
  std::optional<PartsByTensor> knownRows;
};

} // namespace dtc
