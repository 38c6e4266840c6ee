#include "compiler/sharding/propagate/solver.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

PlacementSolver::PlacementSolver(Block &code, AxisAttr axis, bool splitsTables)
    : code(code), axis(axis), splitsTables(splitsTables),
      replicated(ReplicatedAttr::get(axis.getContext())) {}

Placement PlacementSolver::placementOf(Value value) const {
  auto found = choices.find(value.getDefiningOp());
  return found == choices.end() ? replicated
                                : found->second.results[cast<OpResult>(value).getResultNumber()];
}

Placement PlacementSolver::demandOf(OpOperand &operand) const {
  auto found = choices.find(operand.getOwner());
  return found == choices.end() ? replicated : found->second.operands[operand.getOperandNumber()];
}

std::optional<PlacementSolver::Choice> PlacementSolver::choiceWith(Operation *op, unsigned tensor,
                                                                   SplitAttr split) const {
  std::optional<Cut> cut = cutThrough(op, tensor, split.getPart(), splitsTables);
  if (!cut)
    return std::nullopt;
  ArrayRef<std::optional<DimPart>> parts = cut->parts;
  Placement uncut =
      cut->reduction ? PendingAttr::get(axis.getContext(), axis, *cut->reduction) : replicated;
  Choice choice;
  for (std::optional<DimPart> part : parts.take_front(op->getNumOperands()))
    choice.operands.push_back(part ? SplitAttr::of(axis, *part) : replicated);
  for (std::optional<DimPart> part : parts.drop_front(op->getNumOperands()))
    choice.results.push_back(part ? SplitAttr::of(axis, *part) : uncut);
  return choice;
}

std::pair<int64_t, int64_t> PlacementSolver::costOf(Operation *op, const Choice &choice) const {
  int64_t whole = 0, exchanged = 0;
  for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results))
    whole += isa<PendingAttr>(placement) ? graph::bytesOf(result) : 0;
  for (auto [operand, demand] : llvm::zip_equal(op->getOperands(), choice.operands))
    if (Placement held = placementOf(operand); held != demand && held != replicated)
      (isa<SplitAttr>(demand) ? exchanged : whole) += graph::bytesOf(operand);
  return {whole, exchanged};
}

/// The split that all users of `value` that have chosen agree on, if any.
SplitAttr PlacementSolver::splitDemandedOf(Value value) const {
  Placement agreed;
  for (OpOperand &use : value.getUses()) {
    if (isOpen(use.getOwner()))
      continue;
    if (agreed && agreed != demandOf(use))
      return nullptr;
    agreed = demandOf(use);
  }
  return dyn_cast_if_present<SplitAttr>(agreed);
}

bool PlacementSolver::followOperands(Operation *op) {
  std::optional<Choice> best;
  for (OpOperand &operand : op->getOpOperands()) {
    Placement held = placementOf(operand.get());
    // A sum that is scattered for another user is there to be had in parts.
    SplitAttr split =
        isa<PendingAttr>(held) ? splitDemandedOf(operand.get()) : dyn_cast<SplitAttr>(held);
    if (!split)
      continue;
    std::optional<Choice> choice = choiceWith(op, operand.getOperandNumber(), split);
    if (choice && (!best || costOf(op, *choice) < costOf(op, *best)))
      best = choice;
  }
  if (best)
    fix(op, *best);
  return best.has_value();
}

bool PlacementSolver::followUsers(Operation *op) {
  for (OpResult result : op->getResults()) {
    SplitAttr split = splitDemandedOf(result);
    unsigned tensor = op->getNumOperands() + result.getResultNumber();
    if (std::optional<Choice> choice = split ? choiceWith(op, tensor, split) : std::nullopt) {
      fix(op, *choice);
      return true;
    }
  }
  return false;
}

void PlacementSolver::spreadSplits(Filter isEligible) {
  for (bool changed = true; changed;) {
    changed = false;
    for (Operation &op : code)
      changed |= isOpen(&op) && isEligible(&op) && followOperands(&op);
    for (Operation &op : llvm::reverse(code))
      changed |= isOpen(&op) && isEligible(&op) && followUsers(&op);
  }
}

void PlacementSolver::pullSplits(Filter isEligible) {
  for (Operation &op : llvm::reverse(code))
    if (isOpen(&op) && isEligible(&op))
      followUsers(&op);
}

void PlacementSolver::deferSums(Filter isEligible) {
  Placement sum = PendingAttr::get(axis.getContext(), axis, Reduction::Sum);
  for (Shardable op : code.getOps<Shardable>()) {
    if (!isOpen(op) || !isEligible(op))
      continue;
    // Terms with another user, or from another phase, are reduced where they are anyway.
    auto pending = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return placementOf(operand) == sum && operand.hasOneUse() &&
             (phaseOf(operand) == phaseOf(op) || isa<AccumulateOp>(op));
    });
    if (!llvm::is_contained(pending, true))
      continue;
    // A whole tensor can join a sum of terms, as the term of the first rank.
    if (!op.carriesPendingSum(pending))
      for (auto [isPending, operand] : llvm::zip_equal(pending, op->getOperands()))
        isPending |= !isa<SplitAttr>(placementOf(operand));
    if (!op.carriesPendingSum(pending))
      continue;
    fix(op, {llvm::map_to_vector<2>(pending, [&](bool is) { return is ? sum : replicated; }),
             SmallVector<Placement, 1>(op->getNumResults(), sum)});
  }
}

} // namespace dtc
