#include "compiler/sharding/stacks.h"

#include "compiler/sharding/stored_state.h"

using namespace mlir;

namespace dtc {

using namespace graph;

void assembleStacksInSlices(ProgramOp program, PlacementSolver &solver) {
  for (DealOp deal : program.getOps<DealOp>()) {
    Operation *assembly = deal.getInput().getDefiningOp();
    if (!isa<GatherOp, ConcatOp>(assembly) || deal.getType().getRank() < 2)
      continue;
    // The last dimension, since a long table seldom divides into blocks along its first.
    dist::SplitAttr slices =
        splitAlong(deal.getType(), deal.getType().getRank() - 1, solver.getAxis());
    if (auto choice = solver.choiceWith(assembly, assembly->getNumOperands(), slices))
      solver.fix(assembly, *choice);
  }
}

} // namespace dtc
