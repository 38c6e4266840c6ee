#pragma once

#include "compiler/sharding/propagate/solver.h"

namespace dtc {

/// Has the ranks put each stack together in slices of its entries, and only then hand whole entries
/// to their owners. So the gradients that go into it are scattered, and no rank keeps them whole.
/// With `bothWays`, results come back in slices too.
void moveStacksInSlices(graph::ProgramOp program, PlacementSolver &solver, bool bothWays);

/// Where all ranks need entries of a stack that is mostly padding or copies, has the owners add
/// theirs into zeros. That moves less than gathering the stack, and does not grow with the ranks.
void sendOnlyNeededEntries(graph::ProgramOp program, PlacementSolver &solver);

} // namespace dtc
