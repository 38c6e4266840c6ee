// Where state lies between steps.
#pragma once

#include "dialects/dist/dist.h"

namespace dtc {

/// The plain split of one dimension of a tensor.
dist::SplitAttr splitAlong(mlir::Type tensor, int64_t dim, dist::AxisAttr axis);

/// The states of a module, while it is placed along one axis. Each is placed once, and for all
/// programs. States that calls bind in place of each other are *instances* of one another: they
/// share code, so whatever is decided for one holds for all.
class StatePlacements {
public:
  /// Gives each 16-bit copy the pins of its master.
  explicit StatePlacements(mlir::ModuleOp module);

  llvm::ArrayRef<graph::StateOp> all() const { return states; }
  template <typename ReadOrWrite>
  graph::StateOp of(ReadOrWrite op) const {
    return table.lookup<graph::StateOp>(op.getStateAttr().getAttr());
  }
  /// They include `state`.
  llvm::SmallVector<graph::StateOp> instancesOf(graph::StateOp state) const;

  size_t countPlaced() const { return placed.size(); }
  bool isPlaced(graph::StateOp state) const { return placed.contains(state); }
  /// Leaves a state that is placed as it is.
  void place(graph::StateOp state, dist::Placement placement);

  /// The same, for a state whose parts the model is meant to compute with, as with an expert's.
  /// Other state is split only to be stored, and gathering it is no reason for a warning.
  void placeForCompute(graph::StateOp state, dist::Placement placement);
  bool isPlacedForCompute(graph::StateOp state) const { return forCompute.contains(state); }

private:
  mlir::SymbolTable table;
  llvm::SmallVector<graph::StateOp> states;
  llvm::DenseMap<mlir::StringAttr, mlir::StringAttr> representatives;
  /// By their representative.
  llvm::DenseMap<mlir::StringAttr, llvm::SmallVector<graph::StateOp>> instances;
  llvm::DenseSet<graph::StateOp> placed, forCompute;
};

} // namespace dtc
