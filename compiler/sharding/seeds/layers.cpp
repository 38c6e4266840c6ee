// Tensor and sequence parallelism, as in Megatron-LM, found from shapes and factors alone.
//
// Every dimension of the forward pass is traced; see factor_trace.h. A trace that splits weights
// and leaves the rows alone is a *region*: the hidden units of an MLP, the heads of an attention
// layer, a vocabulary. Regions are taken in the order of the bytes that they move for each FLOP
// that they save.
//
// A region ends in an all-reduce, which is a reduce-scatter and an all-gather. The norms and
// residuals up to the next region then run between those halves, split along an index that the
// layers only pass through, which is the sequence.
#include "compiler/analysis/op_cost.h"
#include "compiler/sharding/seeds/factor_trace.h"
#include "compiler/sharding/seeds/seeds.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;
using Choice = PlacementSolver::Choice;
using Action = FactorTracer::Action;

//===--- Questions about a choice ---===//

/// One for each dimension, and for what lies on either side of rows that are folded into one.
SmallVector<SplitAttr> splitsBesideRows(Propagation &step, Value value) {
  const ArrayRef<DimPart> rows = step.rowsOf(value);
  SmallVector<SplitAttr> splits;
  auto add = [&](DimPart part) {
    if (part.size > 1)
      splits.push_back(SplitAttr::of(step.axis.attribute, part));
  };
  for (int64_t dim : range(0, typeOf(value).getRank())) {
    int64_t length = shapeOf(value)[dim];
    const DimPart *folded = std::ranges::find(rows, dim, &DimPart::dim);
    if (folded == rows.end()) {
      add({dim, length});
      continue;
    }
    add({dim, length / folded->period(), folded->period()});
    add({dim, folded->stride});
  }
  return splits;
}

/// The rows are left to the axes that come later.
bool cutsRows(Propagation &step, Operation *op, const Choice &choice) {
  return llvm::any_of(op->getResults(), [&](OpResult result) {
    auto split = dyn_cast<SplitAttr>(choice.results[result.getResultNumber()]);
    return split && llvm::any_of(step.rowsOf(result),
                                 [&](DimPart rows) { return !areDisjoint(split.getPart(), rows); });
  });
}

bool cutsWeight(Propagation &step, Operation *op, const Choice &choice) {
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
    return step.layers().isWeight(operand.get()) &&
           isa<SplitAttr>(choice.operands[operand.getOperandNumber()]);
  });
}

//===--- Regions ---===//

bool fitsRegion(Propagation &step, Operation *op, const Choice &choice) {
  auto read = dyn_cast<ReadOp>(op);
  if (!read)
    return !cutsRows(step, op, choice) &&
           (cutsWeight(step, op, choice) || !step.layers().contractsWeight(op));
  StateOp state = step.states.of(read);
  auto split = cast<SplitAttr>(choice.results.front());
  if (step.states.isPlaced(state))
    return placementOf(state) == split;
  if (std::optional<int64_t> pin = step.axis.pinOf(state))
    return pin == split.getDim();
  return holdsWeights(state) && pinnedDim(state, kExpertAxis) != split.getDim();
}

/// A region must split the outputs of a costly op, or a table that is long rather than wide. To
/// split only a layer's inputs would save little, at the price of summing all its outputs.
bool isWorthSplitting(Propagation &step, const FactorTrace &trace) {
  return llvm::any_of(trace.choices, [&](const auto &entry) {
    const auto &[op, choice] = entry;
    if (phaseOf(op) != Phase::Forward)
      return false;
    if (isCostly(op))
      return !choice.leavesTerms();
    if (!choice.leavesTerms() || op->getNumOperands() < 2 || !cutsWeight(step, op, choice))
      return false;
    auto split = dyn_cast<SplitAttr>(choice.operands.front());
    DimsRef table = shapeOf(op->getOperand(0));
    int64_t length = split ? table[split.getDim()] : 1;
    return length >= 2 * (product(table) / length);
  });
}

void adopt(Propagation &step, const FactorTrace &trace) {
  if (!trace.tryToFix(step.solver))
    return;
  for (const auto &[op, choice] : trace.choices)
    if (auto read = dyn_cast<ReadOp>(op))
      step.states.placeForCompute(step.states.of(read), choice.results.front());
}

void chooseRegions(Propagation &step) {
  FactorTracer tracer(step);
  SmallVector<std::pair<double, FactorTrace>, 0> candidates;
  auto policy = [&](Operation *op, const Choice &choice) {
    if (auto read = dyn_cast<ReadOp>(op); read && !holdsWeights(step.states.of(read)))
      return Action::Skip;
    return fitsRegion(step, op, choice) ? Action::Join : Action::Abandon;
  };
  for (Operation *op : step.view.ops()) {
    if (phaseOf(op) != Phase::Forward)
      continue;
    for (Value result : op->getResults()) {
      for (SplitAttr split : splitsBesideRows(step, result)) {
        std::optional<FactorTrace> trace = tracer.trace({{result, split}}, policy);
        if (!trace || !isWorthSplitting(step, *trace))
          continue;
        double cost = trace->bytesMoved(step) / std::max(trace->flopsSaved(step), 1.0);
        candidates.emplace_back(cost, std::move(*trace));
      }
    }
  }
  llvm::stable_sort(candidates, llvm::less_first());
  for (const auto &[cost, trace] : candidates)
    adopt(step, trace);
}

/// Places the pinned weights that the model uses and that no region has split. One that it does not
/// use may yet follow one that it does, as a master follows its copy.
void placePinnedWeights(Propagation &step) {
  for (ReadOp read : step.view.opsOf<ReadOp>()) {
    StateOp state = step.states.of(read);
    const std::optional<int64_t> dim = step.axis.pinOf(state);
    if (dim && llvm::any_of(step.view.usesOf(read),
                            [](OpOperand *use) { return runsModel(use->getOwner()); }))
      step.states.placeForCompute(
          state, *dim == kNoDim ? Placement(ReplicatedAttr::get(state.getContext()))
                                : splitAlong(state.getType(), *dim, step.axis.attribute));
  }
}

/// Grows regions around the split weights that have none in this program yet.
void followPlacedWeights(Propagation &step) {
  SmallVector<FactorTracer::Start> starts;
  for (ReadOp read : step.view.opsOf<ReadOp>())
    if (auto split = dyn_cast<SplitAttr>(placementOf(step.states.of(read))))
      starts.emplace_back(read, split);
  adopt(step, *FactorTracer(step).trace(starts, [&](Operation *op, const Choice &choice) {
    return step.solver.isOpen(op) && fitsRegion(step, op, choice) ? Action::Join : Action::Skip;
  }));
}

//===--- Between the regions ---===//

/// Defers sums through the ops that take nothing but terms; the others had better wait for the
/// sequence's split. Activations that mixed precision rounds are rounded first, and so travel in 16
/// bits.
void addUpTerms(Propagation &step) {
  PlacementSolver &solver = step.solver;
  const auto sum = PendingAttr::get(step.program.getContext(), step.axis.attribute, Reduction::Sum);
  auto isTerm = [&](OpOperand &operand) { return solver.deferrableIn(operand) == sum; };
  SmallVector<Operation *> widenings;
  for (Operation *op : step.view.ops()) {
    if (!solver.isOpen(op) || op->getNumOperands() == 0 ||
        !llvm::all_of(op->getOpOperands(), isTerm) || setsState(op) || !worksOnTerms(op) ||
        (isNarrowing(op) && step.rowsOf(op->getResult(0)).empty()))
      continue;
    solver.fix(op, {SmallVector<Placement, 2>(op->getNumOperands(), sum), {sum}});
    if (isWidening(op))
      widenings.push_back(op);
  }
  for (Operation *op : widenings)
    if (!op->hasOneUse() || llvm::none_of(step.view.usesOf(op->getResult(0)), [&](OpOperand *use) {
          return solver.demandOf(*use) == sum;
        }))
      solver.reopen(op);
}

/// The pending sums in which regions end, after all the terms that could be added locally.
SmallVector<Value> sumsOfRegions(Propagation &step) {
  const PlacementSolver &solver = step.solver;
  SmallVector<Value> sums;
  for (Operation *op : step.view.ops()) {
    if (op->getNumResults() != 1 || !isa<PendingAttr>(solver.placementOf(op->getResult(0))) ||
        setsState(op) ||
        llvm::none_of(op->getOperands(), [&](Value x) { return step.layers().isWeight(x); }))
      continue;
    // A sum that runs from block to block would lead round in a circle.
    DenseSet<Value> visited;
    for (SmallVector<Value> left = {op->getResult(0)}; !left.empty();) {
      const Value sum = left.pop_back_val();
      if (!visited.insert(sum).second)
        continue;
      bool ends = sum.use_empty();
      for (OpOperand *use : step.view.usesOf(sum)) {
        if (sum.hasOneUse() && isa<PendingAttr>(solver.demandOf(*use)))
          left.push_back(use->getOwner()->getResult(0));
        else
          ends = true;
      }
      if (ends)
        sums.push_back(sum);
    }
  }
  return sums;
}

} // namespace

void splitLayers(Propagation &step) {
  step.solver.allowSplitTables();
  if (step.trains()) {
    chooseRegions(step);
    placePinnedWeights(step);
  }
  followPlacedWeights(step);
}

void splitSequence(Propagation &step) {
  step.regathers = true;
  addUpTerms(step);
  FactorTracer tracer(step);
  auto policy = [&](Operation *op, const Choice &choice) {
    if (cutsRows(step, op, choice) ||
        (cutsWeight(step, op, choice) && step.layers().contractsWeight(op)))
      return Action::Abandon;
    return step.solver.isOpen(op) && !isa<ReadOp>(op) ? Action::Join : Action::Skip;
  };
  for (Value sum : sumsOfRegions(step)) {
    for (SplitAttr split : splitsBesideRows(step, sum)) {
      std::optional<FactorTrace> trace = tracer.trace({{sum, split}}, policy);
      if (trace && trace->bytesMoved(step) < trace->bytesSaved(step) &&
          trace->tryToFix(step.solver))
        step.gatheredByLayers.insert_range(llvm::make_first_range(trace->choices));
    }
  }
  addUpTerms(step);
}

} // namespace dtc
