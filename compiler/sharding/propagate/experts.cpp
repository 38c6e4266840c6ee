#include "compiler/sharding/propagate/experts.h"

#include "compiler/sharding/passes.h"
#include "compiler/sharding/propagate/programs.h"
#include "compiler/sharding/propagate/weight_analysis.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FINDEXPERTS
#include "compiler/sharding/passes.h.inc"

using namespace dist;
using namespace graph;

namespace {

using Choice = PlacementSolver::Choice;

bool holdsExperts(StateOp state) {
  return pinnedDim(state, kExpertAxis).value_or(kNoDim) != kNoDim;
}

/// The experts' index also runs through the router, which must stay with its rows. So the region
/// is only what lies between its anchors: the ops that use the weights, and those that sum their
/// gradients over the rows.
class ExpertRegion {
public:
  ExpertRegion(ProgramOp program, const StoredState &stored, PlacementSolver &solver)
      : solver(solver), analysis(program, stored.symbols()) {
    for (ReadOp read : program.getOps<ReadOp>())
      if (holdsExperts(stored.of(read)))
        available[read] = cast<SplitAttr>(placementOf(stored.of(read)));
    for (Operation &op : *program.getBody())
      if (!setsState(&op))
        modelOps.push_back(&op);
  }

  void apply() {
    llvm::for_each(modelOps, [&](Operation *op) { tryToJoin(op); });
    // What is sent to the experts is there for the gradients too.
    for (Operation *anchor : anchors)
      for (auto [operand, demand] : llvm::zip(anchor->getOperands(), joined.at(anchor).operands))
        if (auto split = dyn_cast<SplitAttr>(demand))
          available.try_emplace(operand, split);
    for (Operation *op : modelOps)
      if (sumsOverRows(op))
        tryToJoin(op);

    DenseSet<Operation *> kept(anchors.begin(), anchors.end());
    for (Operation *op : llvm::reverse(modelOps)) {
      if (!joined.contains(op) ||
          (!kept.contains(op) &&
           llvm::none_of(op->getUsers(), [&](Operation *user) { return kept.contains(user); })))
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
      SplitAttr split = available.lookup(operand.get());
      std::optional<Choice> choice =
          split ? solver.choiceWith(op, operand.getOperandNumber(), split) : std::nullopt;
      bool usesWeight = analysis.isWeight(operand.get());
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
        if (!analysis.dependsOnBatch(operand) && !solver.isOpen(operand.getDefiningOp()))
          left.push_back(operand.getDefiningOp());
    }
  }

  PlacementSolver &solver;
  WeightAnalysis analysis;
  SmallVector<Operation *> modelOps;
  /// The values that can be had split by expert with no further exchange.
  DenseMap<Value, SplitAttr> available;
  DenseMap<Operation *, Choice> joined;
  llvm::SetVector<Operation *> anchors;
};

/// The read that a part of `weight` comes from, and its dimension there.
std::optional<std::pair<ReadOp, int64_t>> traceToRead(Value weight, DimPart part) {
  while (!weight.getDefiningOp<ReadOp>()) {
    Operation *op = weight.getDefiningOp();
    std::optional<Cut> cut = op->getNumOperands() == 1 ? cutThrough(op, 1, part) : std::nullopt;
    if (!cut || !cut->parts.front())
      return std::nullopt;
    weight = op->getOperand(0);
    part = *cut->parts.front();
  }
  return std::pair(weight.getDefiningOp<ReadOp>(), part.dim);
}

struct FindExperts : impl::FindExpertsBase<FindExperts> {
  void runOnOperation() override {
    auto states = getOperation().getOps<StateOp>();
    ProgramOp program = ProgramOp::find(getOperation(), ProgramKind::Train);
    if (!program || llvm::any_of(states, holdsExperts))
      return;
    StoredState stored(getOperation());
    WeightAnalysis analysis(program, stored.symbols());
    for (Operation &op : *program.getBody())
      if (analysis.isLayer(&op) && phaseOf(&op) == Phase::Forward)
        pinStackedWeights(cast<Shardable>(op), analysis, stored);
    if (llvm::none_of(states, holdsExperts))
      emitWarning(program.getLoc())
          << "parallel.expert splits nothing: no product of the model takes a stack of weights, "
             "and no rule of parallel.split names one";
  }

  /// Experts are an index that a layer's input, its weight and its output all have.
  static void pinStackedWeights(Shardable layer, const WeightAnalysis &analysis,
                                const StoredState &stored) {
    for (const Factor &factor : layer.getFactors()) {
      if (factor.uses.size() <= layer->getNumOperands() || factor.splittableSize < 2)
        continue;
      for (const FactorUse &use : factor.uses) {
        Value tensor = tensorOf(layer, use.tensorIndex);
        if (tensor.getDefiningOp() == layer)
          tensor = addedTo(tensor);
        auto source = tensor && analysis.isWeight(tensor)
                          ? traceToRead(tensor, {.dim = use.first, .size = factor.splittableSize})
                          : std::nullopt;
        if (source && !pinnedDim(stored.of(source->first), kExpertAxis))
          pinDim(stored.of(source->first), kExpertAxis, source->second);
      }
    }
  }

  /// What may be the bias of a product, or null.
  static Value addedTo(Value product) {
    for (Operation *user : product.getUsers()) {
      auto map = dyn_cast<MapOp>(user);
      if (map && map.getFunction() == Function::Add)
        return map.getOperand(map.getOperand(0) == product);
      if (Value bias = map && map.getFunction() == Function::Cast ? addedTo(map) : nullptr)
        return bias;
    }
    return nullptr;
  }
};

} // namespace

void splitByExpert(ProgramOp program, const StoredState &stored, PlacementSolver &solver) {
  ExpertRegion(program, stored, solver).apply();
}

} // namespace dtc
