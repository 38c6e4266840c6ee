// How the stacks of jobs that `assign-owners` has laid out travel to their owners and back.
#include "compiler/sharding/seeds/seeds.h"

#include <numeric>

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

/// Cuts the last dimension, since a long table seldom divides into blocks along its first. Narrow
/// stripes, which the ranks take in turn, suit a tensor's full blocks and its shorter last one
/// alike.
SplitAttr slicesOf(RankedTensorType stack, AxisAttr axis) {
  constexpr int64_t kStripe = 32;
  int64_t last = stack.getRank() - 1, length = stack.getDimSize(last), ranks = axis.getRanks();
  if (length % ranks != 0)
    return splitAlong(stack, last, axis);
  return SplitAttr::of(axis, {last, ranks, std::gcd(length / ranks, kStripe)});
}

/// The uses that pick entries out of a stack by their numbers.
SmallVector<OpOperand *> lookupsIn(Value stack) {
  SmallVector<OpOperand *> lookups;
  for (OpOperand &use : stack.getUses()) {
    auto shardable = dyn_cast<Shardable>(use.getOwner());
    if (shardable && llvm::any_of(shardable.getFactors(), [&](const Factor &factor) {
          return factor.isLookedUp && factor.uses.front().tensorIndex == use.getOperandNumber() &&
                 factor.uses.front().first == 0;
        }))
      lookups.push_back(&use);
  }
  return lookups;
}

} // namespace

void moveJobsInSlices(Propagation &step) {
  if (step.axis.zero < 1 || !step.trains())
    return;
  for (DistributeOp stack : step.view.opsOf<DistributeOp>()) {
    if (stack.getType().getRank() < 2)
      continue;
    const SplitAttr slices = slicesOf(stack.getType(), step.axis.attribute);
    auto slice = [&](Operation *op, unsigned tensor) {
      if (auto choice = step.solver.choiceWith(op, tensor, slices))
        step.solver.fix(op, *choice);
    };
    // An op that moves elements and is no mere view puts the stack together.
    auto assembled = cast<OpResult>(stack.getInput());
    if (isa<Mover>(assembled.getOwner()) && !isa<View>(assembled.getOwner()))
      slice(assembled.getOwner(), tensorIndexOf(assembled));
    if (step.axis.zero == 3)
      for (OpOperand *lookup : lookupsIn(stack))
        slice(lookup->getOwner(), lookup->getOperandNumber());
  }
}

void sendOnlyNeededEntries(Propagation &step) {
  for (DistributeOp stack : step.view.opsOf<DistributeOp>()) {
    SmallVector<OpOperand *> lookups = lookupsIn(stack);
    llvm::erase_if(lookups, [&](OpOperand *use) { return !step.solver.isOpen(use->getOwner()); });
    int64_t needed = 0;
    for (OpOperand *lookup : lookups)
      needed += typeOf(lookup->getOwner()->getResult(0)).getNumElements();
    // An all-reduce moves each element twice.
    if (2 * needed >= stack.getType().getNumElements())
      continue;
    const SplitAttr entries = splitAlong(stack.getType(), 0, step.axis.attribute);
    for (OpOperand *lookup : lookups)
      if (auto choice = step.solver.choiceWith(lookup->getOwner(), lookup->getOperandNumber(),
                                               entries, /*maySplitTable=*/true))
        step.solver.fix(lookup->getOwner(), *choice);
  }
}

} // namespace dtc
