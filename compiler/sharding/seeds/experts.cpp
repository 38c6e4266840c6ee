// Expert parallelism. The model is split by rows already, and this takes the experts' ops back:
//
//   %sent = gather %tokens[%routes]       by rows     [rows, experts, width]
//   %h    = dot %sent, %up                by expert   an anchor, since it uses the experts' weights
//   %a    = map tanh(%h)                  by expert   it lies between anchors
//   %y    = dot %a, %down                 by expert   an anchor
//   %out  = mul %y, %gates                by rows     no anchor follows
//
// The experts' index also runs through the router, which must stay with its rows. That is why only
// the ops between *anchors* change: those that use the weights, and those that sum their gradients
// over the rows.
#include "compiler/sharding/seeds/seeds.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;
using Choice = PlacementSolver::Choice;

class ExpertRegion {
public:
  explicit ExpertRegion(Propagation &step)
      : view(step.view), solver(step.solver), layers(step.layers()),
        modelOps(llvm::filter_to_vector<0>(view.ops(), runsModel)) {
    for (ReadOp read : view.opsOf<ReadOp>())
      if (StateOp state = step.states.of(read); step.states.isPlacedForCompute(state))
        available[read] = cast<SplitAttr>(placementOf(state));
  }

  void apply() {
    llvm::for_each(modelOps, [&](Operation *op) { tryToJoin(op); });
    // The tokens that are sent to the experts also serve the gradients of their weights.
    for (Operation *anchor : anchors)
      for (auto [operand, demand] : llvm::zip(anchor->getOperands(), joined.at(anchor).operands))
        if (auto split = dyn_cast<SplitAttr>(demand))
          available.try_emplace(operand, split);
    for (Operation *op : modelOps)
      if (sumsOverRows(op))
        tryToJoin(op);

    DenseSet<Operation *> kept(anchors.begin(), anchors.end());
    auto feedsKept = [&](Value result) {
      return llvm::any_of(view.usesOf(result),
                          [&](OpOperand *use) { return kept.contains(use->getOwner()); });
    };
    for (Operation *op : llvm::reverse(modelOps)) {
      if (!joined.contains(op) ||
          (!kept.contains(op) && llvm::none_of(op->getResults(), feedsKept)))
        continue;
      kept.insert(op);
      reopenWithHelpers(op);
      solver.fix(op, joined.at(op));
    }
  }

private:
  bool sumsOverRows(Operation *op) const {
    return op->getNumResults() > 0 && isa<PendingAttr>(solver.placementOf(op->getResult(0)));
  }

  bool gathersRows(Operation *op, const Choice &choice) const {
    return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
      return isa<SplitAttr>(solver.placementOf(operand.get())) &&
             !isa<SplitAttr>(choice.operands[operand.getOperandNumber()]);
    });
  }

  void tryToJoin(Operation *op) {
    for (OpOperand &operand : op->getOpOperands()) {
      SplitAttr split = available.lookup_or(
          operand.get(), available.lookup(view.sourcesOf(operand.get()).front()));
      std::optional<Choice> choice =
          split ? solver.choiceWith(op, operand.getOperandNumber(), split) : std::nullopt;
      bool usesWeight = layers.isWeight(operand.get());
      if (!choice || choice->leavesTerms() || (!usesWeight && gathersRows(op, *choice)))
        continue;
      for (auto [result, placement] : llvm::zip_equal(op->getResults(), choice->results))
        if (auto held = dyn_cast<SplitAttr>(placement))
          available[result] = held;
      joined[op] = *choice;
      if (usesWeight || sumsOverRows(op))
        return (void)anchors.insert(op);
    }
  }

  /// Biases and dropout masks were split by rows only to suit `op`, and can as well be made where
  /// it now needs them.
  void reopenWithHelpers(Operation *op) {
    for (SmallVector<Operation *> left = {op}; !left.empty();) {
      Operation *next = left.pop_back_val();
      solver.reopen(next);
      for (Value operand : next->getOperands())
        for (Value source : view.sourcesOf(operand))
          if (!layers.dependsOnBatch(source) && !solver.isOpen(source.getDefiningOp()))
            left.push_back(source.getDefiningOp());
    }
  }

  const InlinedView &view;
  PlacementSolver &solver;
  const LayerAnalysis &layers;
  SmallVector<Operation *, 0> modelOps;
  /// The values that can be had split by expert with no further exchange.
  DenseMap<Value, SplitAttr> available;
  DenseMap<Operation *, Choice> joined;
  llvm::SetVector<Operation *> anchors;
};

} // namespace

void splitByExpert(Propagation &step) {
  for (StateOp state : step.states.all())
    if (int64_t dim = pinnedDim(state, kExpertAxis).value_or(kNoDim); dim != kNoDim)
      step.states.placeForCompute(state, splitAlong(state.getType(), dim, step.axis.attribute));
  if (step.program.getKind() != ProgramKind::Init)
    ExpertRegion(step).apply();
}

} // namespace dtc
