#pragma once

#include "compiler/sharding/solver.h"

namespace dtc {

/// Has the ranks put each stack together in slices of its entries, and only then hand whole entries
/// to their owners. So the gradients that go into it are scattered, and no rank keeps them whole.
/// With `bothWays`, results come back in slices too.
void moveStacksInSlices(graph::ProgramOp program, PlacementSolver &solver, bool bothWays);

} // namespace dtc
