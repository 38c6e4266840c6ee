#pragma once

#include "compiler/sharding/propagate/solver.h"

namespace dtc {

/// Gives choices to the calls, and to the ops that begin and end the stages of functions, once all
/// other ops have theirs. Each value that crosses a border gets one placement for all calls. A call
/// that disagrees, as the first of a row of blocks may, is then resharded in the caller.
void placeBorders(graph::ProgramOp program, const InlinedView &view, PlacementSolver &solver);

} // namespace dtc
