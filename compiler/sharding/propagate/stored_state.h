// Where state lies between steps, and how a program's reads and writes follow that.
#pragma once

#include "compiler/sharding/propagate/solver.h"

namespace dtc {

/// The plain split of one dimension of a tensor.
dist::SplitAttr splitAlong(mlir::Type tensor, int64_t dim, dist::AxisAttr axis);

/// Splits the first dimension that wastes little on padding: the earlier the dimension, the less
/// rearranging a gather needs.
dist::Placement splitForState(mlir::Type tensor, dist::AxisAttr axis);

/// The states of a module, while it is placed along one axis. Each is placed once, and for all
/// programs.
class StoredState {
public:
  /// Gives each 16-bit copy the pins of its master.
  explicit StoredState(mlir::ModuleOp module);

  const mlir::SymbolTable &symbols() const { return states; }
  template <typename ReadOrWrite>
  graph::StateOp of(ReadOrWrite op) const {
    return states.lookup<graph::StateOp>(op.getState());
  }

  /// The lowest ZeRO stage that splits `state`, if any does.
  std::optional<int64_t> zeroStageOf(graph::StateOp state) const;

  bool isPlaced(graph::StateOp state) const { return placed.contains(state); }
  /// Leaves a state that is placed as it is.
  void place(graph::StateOp state, dist::Placement placement);
  /// Deals out the entries of the stacks that ask for it, and keeps the other stacks whole.
  void placeStacks(dist::AxisAttr axis);

  /// Fixes the reads and the writes of the states that are placed, and each graph.distribute.
  void fixAccesses(graph::ProgramOp program, PlacementSolver &solver) const;
  /// Spreads the splits of the placed states through the update, and places the others whose new
  /// values come out split. So a parameter's moments lie where it does, whatever their shape.
  void placeFollowers(graph::ProgramOp program, PlacementSolver &solver);

private:
  mlir::SymbolTable states;
  llvm::DenseSet<mlir::StringAttr> masters;
  llvm::DenseSet<graph::StateOp> placed;
};

} // namespace dtc
