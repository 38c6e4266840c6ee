// A step that is dropped keeps the old value of each state: select(guard, new, old).
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// select(guard, when(p, new, old), old) => when(p, select(guard, new, old), old), so that the
/// state is not touched unless p holds. The when's other users get the new value too, which is
/// right if they too matter only under the guard. Outputs that follow from a dropped update do not
/// matter.
void moveGuardsIntoBranches(mlir::Block &code);

/// Gives the users of a stack's new value the guarded one, on the same terms. Otherwise a
/// preconditioner's factors would be kept twice, with and without the guard.
void shareGuardedStacks(mlir::Block &code);

} // namespace dtc
