// What sharding along any axis needs to know of a module's programs.
#pragma once

#include "compiler/sharding/propagate/solver.h"

namespace dtc {

/// Training first, since it decides where state lies.
llvm::SmallVector<graph::ProgramOp> programsInOrder(mlir::ModuleOp module);

/// Whether `op` gives state its values, as opposed to running the model.
bool setsState(mlir::Operation *op);
inline bool runsModel(mlir::Operation *op) { return !setsState(op); }

/// Splits the rows of each micro-batch of the inputs, and spreads that through the model. Ranks get
/// whole groups of rows, or if there are too few for that, a share of each.
void splitRows(graph::ProgramOp program, PlacementSolver &solver);
/// The same into runs of consecutive rows, whatever groups they have.
void splitRowsIntoRuns(graph::ProgramOp program, PlacementSolver &solver);

} // namespace dtc
