// What sharding along any axis needs to know of a module's programs.
#pragma once

#include "compiler/sharding/solver.h"

namespace dtc {

/// Training first, since it decides where state lies.
llvm::SmallVector<graph::ProgramOp> programsInOrder(mlir::ModuleOp module);

/// Whether `op` gives state its values, as opposed to running the model.
bool setsState(mlir::Operation *op);
inline bool runsModel(mlir::Operation *op) { return !setsState(op); }

/// The size of the groups into which the model reshapes its `rows` rows, as in [rows / size, size,
/// ...]; 1 if it has none. Of several sizes, this is the least common multiple.
int64_t rowGroupSize(graph::ProgramOp program, int64_t rows);

/// Splits the rows of each micro-batch of the inputs, and spreads that through the model. Ranks get
/// whole groups of rows, or if there are too few for that, a share of each.
void splitRows(graph::ProgramOp program, PlacementSolver &solver);
/// The same into runs of consecutive rows, whatever groups they have.
void splitRowsIntoRuns(graph::ProgramOp program, PlacementSolver &solver);

} // namespace dtc
