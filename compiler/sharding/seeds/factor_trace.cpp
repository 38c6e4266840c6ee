#include "compiler/sharding/seeds/factor_trace.h"

#include "compiler/analysis/op_cost.h"
#include "dialects/graph/casts.h"

#include <deque>

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;
using Choice = PlacementSolver::Choice;

namespace {

double savedFraction(const Choice &choice) {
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

/// The ops that a trace has reached. One that it can reach in several ways, such as a recurrent
/// layer, keeps the first choice. So the order matters: ops that are reached through a weight come
/// first, because weights must never move, and ops that leave a sum come last.
class Frontier {
public:
  struct Entry {
    Operation *op;
    Choice choice;
  };

  void push(Entry entry, bool isByWeight) {
    queues[isByWeight ? 0 : entry.choice.leavesTerms() ? 2 : 1].push_back(std::move(entry));
  }

  std::optional<Entry> pop() {
    for (std::deque<Entry> &queue : queues) {
      if (queue.empty())
        continue;
      Entry entry = std::move(queue.front());
      queue.pop_front();
      return entry;
    }
    return std::nullopt;
  }

private:
  std::array<std::deque<Entry>, 3> queues;
};

} // namespace

bool worksOnTerms(Operation *op) {
  auto shardable = dyn_cast<Shardable>(op);
  return isWidening(op) || isNarrowing(op) ||
         (shardable && shardable.carriesPendingSum(SmallVector<bool>(op->getNumOperands(), true)));
}

double FactorTrace::flopsSaved(const Propagation &step) const {
  double flops = 0;
  for (const auto &[op, choice] : choices)
    if (auto costed = dyn_cast<Costed>(op))
      flops += static_cast<double>(costed.getFlops()) * savedFraction(choice) *
               static_cast<double>(step.view.runsOf(op));
  return flops;
}

double FactorTrace::bytesSaved(const Propagation &step) const {
  double bytes = 0;
  for (const auto &[op, choice] : choices)
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results))
      if (isa<SplitAttr>(placement) && !isa<View>(op))
        bytes += sizeOf(result) * savedFraction(choice) * static_cast<double>(step.view.runsOf(op));
  return bytes;
}

double FactorTrace::bytesMoved(const Propagation &step) const {
  auto disagrees = [&](OpOperand *use, Placement placement) {
    const auto *inside = choices.find(use->getOwner());
    if (inside == choices.end())
      return step.solver.isOpen(use->getOwner()) && !setsState(use->getOwner());
    return inside->second.operands[use->getOperandNumber()] != placement;
  };
  double bytes = 0;
  DenseSet<Value> sums;
  for (const auto &[op, choice] : choices) {
    const int64_t runs = step.view.runsOf(op);
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results)) {
      int64_t moves = 0;
      if (isa<PendingAttr>(placement)) {
        // An all-reduce is a scatter and then a gather.
        moves = sums.insert(endOfSum(result)).second ? 2 * runs : 0;
      } else if (isa<SplitAttr>(placement)) {
        for (OpOperand *use : step.view.usesOf(result))
          if (disagrees(use, placement))
            moves = std::min(moves + step.view.runsOf(use->getOwner()), runs);
      }
      bytes += static_cast<double>(moves) * sizeOf(result);
    }
  }
  return bytes;
}

bool FactorTrace::tryToFix(PlacementSolver &solver) const {
  for (Operation *op : llvm::make_first_range(choices))
    if (!solver.isOpen(op) && (isa<ReadOp>(op) || isCostly(op)))
      return false;
  for (const auto &[op, choice] : choices)
    solver.fix(op, choice);
  return true;
}

std::optional<FactorTrace> FactorTracer::trace(ArrayRef<Start> starts, Policy policy) {
  FactorTrace trace;
  Frontier frontier;
  auto offer = [&](Operation *op, unsigned tensor, SplitAttr split) {
    if (trace.choices.contains(op) || (!isa<ReadOp>(op) && setsState(op)))
      return;
    std::optional<Choice> choice =
        isa<ReadOp>(op) ? Choice{.results = {split}} : step.solver.choiceWith(op, tensor, split);
    if (choice)
      frontier.push({op, std::move(*choice)}, step.layers().isWeight(tensorOf(op, tensor)));
  };
  auto offerToUsers = [&](Value value, SplitAttr split) {
    met.insert({value, split});
    for (OpOperand *use : step.view.usesOf(value))
      offer(use->getOwner(), use->getOperandNumber(), split);
  };
  auto offerToSources = [&](Value value, SplitAttr split) {
    for (Value source : step.view.sourcesOf(value)) {
      // If one user has a sum reduce-scattered, the others can use the same parts.
      if (isa<PendingAttr>(step.solver.placementOf(source))) {
        offerToUsers(source, split);
        continue;
      }
      met.insert({source, split});
      offer(source.getDefiningOp(), tensorIndexOf(cast<OpResult>(source)), split);
    }
  };

  for (auto [value, split] : starts)
    if (!met.contains({value, split}))
      offerToSources(value, split);
  while (std::optional<Frontier::Entry> entry = frontier.pop()) {
    auto &[op, choice] = *entry;
    Action action = trace.choices.contains(op) ? Action::Skip : policy(op, choice);
    if (action == Action::Abandon)
      return std::nullopt;
    if (action == Action::Skip)
      continue;
    trace.choices.try_emplace(op, choice);
    for (auto [operand, demand] : llvm::zip_equal(op->getOperands(), choice.operands))
      if (auto split = dyn_cast<SplitAttr>(demand))
        offerToSources(operand, split);
    for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice.results))
      if (auto split = dyn_cast<SplitAttr>(placement))
        offerToUsers(result, split);
  }
  return trace;
}

} // namespace dtc
