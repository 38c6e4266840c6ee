#include "compiler/sharding/propagate/strand.h"

#include "compiler/sharding/propagate/programs.h"
#include "dialects/graph/casts.h"

#include <deque>

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;
using Choice = PlacementSolver::Choice;

namespace {

double savedShare(const Choice &choice) {
  for (Placement placement : llvm::concat<const Placement>(choice.results, choice.operands))
    if (auto split = dyn_cast<SplitAttr>(placement))
      return 1 - static_cast<double>(split.getLocalSize()) / static_cast<double>(split.getSize());
  return 0;
}

double sizeOf(Value value) { return static_cast<double>(graph::bytesOf(value)); }

/// The last of the linear ops that `terms` run through. Terms that meet there travel together, as
/// the gradients from a query, a key and a value do.
Value endOfSum(Value terms) {
  while (terms.hasOneUse() && worksOnTerms(*terms.user_begin()))
    terms = terms.user_begin()->getResult(0);
  return terms;
}

/// An op that a strand can reach in several ways, such as a recurrent layer, keeps the first. So
/// the order matters: weights lead, because they must never move, and sums come last.
class Frontier {
public:
  struct Step {
    Operation *op;
    Choice choice;
  };

  void push(Step step, bool isByWeight) {
    queues[isByWeight ? 0 : step.choice.leavesTerms() ? 2 : 1].push_back(std::move(step));
  }

  std::optional<Step> pop() {
    for (std::deque<Step> &queue : queues) {
      if (queue.empty())
        continue;
      Step step = std::move(queue.front());
      queue.pop_front();
      return step;
    }
    return std::nullopt;
  }

private:
  std::array<std::deque<Step>, 3> queues;
};

} // namespace

bool isHeavy(Operation *op) {
  auto costed = dyn_cast<Costed>(op);
  return costed && llvm::all_of(op->getOperands(), [&](Value operand) {
           return costed.getFlops() >= 2 * typeOf(operand).getNumElements();
         });
}

bool worksOnTerms(Operation *op) {
  auto shardable = dyn_cast<Shardable>(op);
  return isWidening(op) || isNarrowing(op) ||
         (shardable && shardable.carriesPendingSum(SmallVector<bool>(op->getNumOperands(), true)));
}

double Strand::flopsSaved() const {
  double flops = 0;
  for (const auto &[op, choice] : choices)
    if (auto costed = dyn_cast<Costed>(op))
      flops += static_cast<double>(costed.getFlops()) * savedShare(choice);
  return flops;
}

double Strand::bytesSaved() const {
  double bytes = 0;
  for (const auto &[op, choice] : choices)
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results))
      if (isa<SplitAttr>(placement) && !isa<View>(op))
        bytes += sizeOf(result) * savedShare(choice);
  return bytes;
}

double Strand::bytesMoved(const PlacementSolver &solver) const {
  double bytes = 0;
  DenseSet<Value> sums;
  for (const auto &[op, choice] : choices) {
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results)) {
      auto disagrees = [&](OpOperand &use) {
        const auto *inside = choices.find(use.getOwner());
        if (inside == choices.end())
          return solver.isOpen(use.getOwner()) && !setsState(use.getOwner());
        return inside->second.operands[use.getOperandNumber()] != placement;
      };
      // An all-reduce is a scatter and then a gather.
      if (isa<PendingAttr>(placement))
        bytes += sums.insert(endOfSum(result)).second ? 2 * sizeOf(result) : 0;
      else if (isa<SplitAttr>(placement) && llvm::any_of(result.getUses(), disagrees))
        bytes += sizeOf(result);
    }
  }
  return bytes;
}

bool Strand::tryToFix(PlacementSolver &solver) const {
  for (Operation *op : llvm::make_first_range(choices))
    if (!solver.isOpen(op) && (isa<ReadOp>(op) || isHeavy(op)))
      return false;
  for (const auto &[op, choice] : choices)
    solver.fix(op, choice);
  return true;
}

std::optional<Strand> StrandTracer::trace(ArrayRef<End> seeds, Judge judge) {
  Strand strand;
  Frontier frontier;
  auto offer = [&](Operation *op, unsigned tensor, SplitAttr split) {
    if (strand.choices.contains(op) || (!isa<ReadOp>(op) && setsState(op)))
      return;
    std::optional<Choice> choice =
        isa<ReadOp>(op) ? Choice{.results = {split}} : solver.choiceWith(op, tensor, split);
    if (choice)
      frontier.push({op, std::move(*choice)}, analysis.isWeight(tensorOf(op, tensor)));
  };
  auto offerToUsers = [&](Value value, SplitAttr split) {
    met.insert({value, split});
    for (OpOperand &use : value.getUses())
      offer(use.getOwner(), use.getOperandNumber(), split);
  };
  auto offerToSource = [&](Value value, SplitAttr split) {
    // A sum that is scattered for one user is there in parts for the others.
    if (isa<PendingAttr>(solver.placementOf(value)))
      return offerToUsers(value, split);
    met.insert({value, split});
    auto result = cast<OpResult>(value);
    offer(result.getOwner(), result.getOwner()->getNumOperands() + result.getResultNumber(), split);
  };

  for (auto [value, split] : seeds)
    if (!met.contains({value, split}))
      offerToSource(value, split);
  while (std::optional<Frontier::Step> step = frontier.pop()) {
    auto &[op, choice] = *step;
    Verdict verdict = strand.choices.contains(op) ? Verdict::Skip : judge(op, choice);
    if (verdict == Verdict::Abandon)
      return std::nullopt;
    if (verdict == Verdict::Skip)
      continue;
    strand.choices.try_emplace(op, choice);
    for (auto [operand, demand] : llvm::zip_equal(op->getOperands(), choice.operands))
      if (auto split = dyn_cast<SplitAttr>(demand))
        offerToSource(operand, split);
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results))
      if (auto split = dyn_cast<SplitAttr>(placement))
        offerToUsers(result, split);
  }
  return strand;
}

} // namespace dtc
