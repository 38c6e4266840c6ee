#include "compiler/sharding/propagate/solver.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

/// Whether reducing the flagged operands over the ranks may as well happen to the result.
static bool carriesPending(Shardable op, Reduction reduction, ArrayRef<bool> operands) {
  if (reduction == Reduction::Sum)
    return op.carriesPendingSum(operands);
  auto map = dyn_cast<MapOp>(op.getOperation());
  return map && !llvm::is_contained(operands, false) &&
         ((reduction == Reduction::Max && map.getFunction() == Function::Max) ||
          (reduction == Reduction::Min && map.getFunction() == Function::Min));
}

PlacementSolver::PlacementSolver(const InlinedView &view, AxisAttr axis)
    : view(view), axis(axis), replicated(ReplicatedAttr::get(axis.getContext())) {}

void PlacementSolver::hint(Operation *op, Choice choice) {
  choices[op] = std::move(choice);
  hinted.push_back(op);
}

void PlacementSolver::dropHints() {
  while (!hinted.empty())
    reopen(hinted.pop_back_val());
}

Value PlacementSolver::sourceOf(Value value) const {
  const SmallVector<Value, 2> sources = view.sourcesOf(value);
  for (Value source : sources)
    if (!isOpen(source.getDefiningOp()))
      return source;
  return sources.front();
}

Placement PlacementSolver::placementOf(Value value) const {
  auto found = choices.find(value.getDefiningOp());
  // Borders get their choices last.
  if (found == choices.end() && isBorder(value.getDefiningOp())) {
    value = sourceOf(value);
    found = choices.find(value.getDefiningOp());
  }
  return found == choices.end() ? replicated
                                : found->second.results[cast<OpResult>(value).getResultNumber()];
}

Placement PlacementSolver::demandOf(OpOperand &operand) const {
  auto found = choices.find(operand.getOwner());
  const unsigned number = operand.getOperandNumber();
  return found == choices.end() || number >= found->second.operands.size()
             ? replicated
             : found->second.operands[number];
}

std::optional<PlacementSolver::Choice> PlacementSolver::choiceWith(Operation *op, unsigned tensor,
                                                                   SplitAttr split,
                                                                   bool maySplitTable) const {
  std::optional<Cut> cut = cutThrough(op, tensor, split.getPart(), splitsTables || maySplitTable);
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
  for (OpOperand *use : view.usesOf(value)) {
    if (isOpen(use->getOwner()))
      continue;
    if (agreed && agreed != demandOf(*use))
      return nullptr;
    agreed = demandOf(*use);
  }
  return dyn_cast_if_present<SplitAttr>(agreed);
}

bool PlacementSolver::followOperands(Operation *op) {
  std::optional<Choice> best;
  for (OpOperand &operand : op->getOpOperands()) {
    Placement held = placementOf(operand.get());
    // If another user has a sum reduce-scattered, this op can use the same parts.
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
    if (std::optional<Choice> choice =
            split ? choiceWith(op, tensorIndexOf(result), split) : std::nullopt) {
      fix(op, *choice);
      return true;
    }
  }
  return false;
}

void PlacementSolver::spreadSplits(Filter isEligible) {
  SmallVector<Operation *> open = llvm::filter_to_vector(
      view.ops(), [&](Operation *op) { return isOpen(op) && isEligible(op); });
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation *op : open)
      changed |= followOperands(op);
    for (Operation *op : llvm::reverse(open))
      changed |= isOpen(op) && followUsers(op);
    llvm::erase_if(open, [&](Operation *op) { return !isOpen(op); });
  }
}

void PlacementSolver::pullSplits(Filter isEligible) {
  for (Operation *op : llvm::reverse(view.ops()))
    if (isOpen(op) && isEligible(op))
      followUsers(op);
}

PendingAttr PlacementSolver::deferrableIn(OpOperand &operand) const {
  const Value source = view.sourcesOf(operand.get()).front();
  auto pending = dyn_cast<PendingAttr>(placementOf(source));
  Operation *user = operand.getOwner();
  return pending && operand.get().hasOneUse() && source.hasOneUse() &&
                 (phaseOf(source) == phaseOf(user) || isa<AccumulateOp>(user))
             ? pending
             : nullptr;
}

bool PlacementSolver::defer(Shardable op, PendingAttr pending) {
  auto takesTerms = llvm::map_to_vector(
      op->getOpOperands(), [&](OpOperand &operand) { return deferrableIn(operand) == pending; });
  // A whole tensor can join a sum of terms, as the term of the first rank.
  if (!carriesPending(op, pending.getReduction(), takesTerms))
    for (auto [takes, operand] : llvm::zip_equal(takesTerms, op->getOperands()))
      takes |= !isa<SplitAttr>(placementOf(operand));
  if (!carriesPending(op, pending.getReduction(), takesTerms))
    return false;
  fix(op,
      {llvm::map_to_vector<2>(takesTerms, [&](bool takes) { return takes ? pending : replicated; }),
       SmallVector<Placement, 1>(op->getNumResults(), pending)});
  return true;
}

void PlacementSolver::deferReductions(Filter isEligible) {
  for (Operation *op : view.ops()) {
    auto shardable = dyn_cast<Shardable>(op);
    if (!shardable || !isOpen(op) || !isEligible(op))
      continue;
    for (OpOperand &operand : op->getOpOperands())
      if (PendingAttr pending = deferrableIn(operand); pending && defer(shardable, pending))
        break;
  }
}

} // namespace dtc
