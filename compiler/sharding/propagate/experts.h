// Expert parallelism: the ops around the experts' weights are split by expert, and the rest by
// rows.
#pragma once

#include "compiler/sharding/propagate/stored_state.h"

namespace dtc {

/// Revises a solution in which the whole model is split by rows. Where the two kinds of ops meet,
/// the reshards are all-to-alls. The parameters that have an expert pin must be placed.
void splitByExpert(graph::ProgramOp program, const StoredState &stored, PlacementSolver &solver);

} // namespace dtc
