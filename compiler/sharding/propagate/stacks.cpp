#include "compiler/sharding/propagate/stacks.h"

#include "compiler/sharding/propagate/stored_state.h"

#include <numeric>

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// Cuts the last dimension, since a long table seldom divides into blocks along its first. Narrow
/// stripes, dealt out in turn, suit a tensor's full blocks and its shorter last one alike.
dist::SplitAttr slicesOf(RankedTensorType stack, dist::AxisAttr axis) {
  constexpr int64_t kStripe = 32;
  int64_t last = stack.getRank() - 1, length = stack.getDimSize(last), ranks = axis.getRanks();
  if (length % ranks != 0)
    return splitAlong(stack, last, axis);
  return dist::SplitAttr::of(axis, {last, ranks, std::gcd(length / ranks, kStripe)});
}

} // namespace

void moveStacksInSlices(ProgramOp program, PlacementSolver &solver, bool bothWays) {
  for (DistributeOp deal : program.getOps<DistributeOp>()) {
    if (deal.getType().getRank() < 2)
      continue;
    auto slice = [&](Operation *op, unsigned tensor) {
      if (auto choice = solver.choiceWith(op, tensor, slicesOf(deal.getType(), solver.getAxis())))
        solver.fix(op, *choice);
    };
    if (Operation *assembly = deal.getInput().getDefiningOp(); isa<GatherOp, ConcatOp>(assembly))
      slice(assembly, assembly->getNumOperands());
    for (Operation *user : deal->getUsers())
      if (auto lookup = dyn_cast<GatherOp>(user); bothWays && lookup && lookup.getBatchDims() == 0)
        slice(lookup, 0);
  }
}

void sendOnlyNeededEntries(ProgramOp program, PlacementSolver &solver) {
  const PlacementSolver withLookups(*program.getBody(), solver.getAxis(), /*splitsTables=*/true);
  for (DistributeOp deal : program.getOps<DistributeOp>()) {
    SmallVector<GatherOp> lookups;
    int64_t needed = 0;
    for (Operation *user : deal->getUsers()) {
      auto lookup = dyn_cast<GatherOp>(user);
      if (lookup && lookup.getBatchDims() == 0 && solver.isOpen(lookup)) {
        lookups.push_back(lookup);
        needed += lookup.getType().getNumElements();
      }
    }
    // An all-reduce moves each element twice.
    if (2 * needed >= deal.getType().getNumElements())
      continue;
    dist::SplitAttr entries = splitAlong(deal.getType(), 0, solver.getAxis());
    for (GatherOp lookup : lookups)
      if (auto choice = withLookups.choiceWith(lookup, 0, entries))
        solver.fix(lookup, *choice);
  }
}

} // namespace dtc
