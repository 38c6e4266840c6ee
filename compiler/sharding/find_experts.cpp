#include "compiler/analysis/layer_analysis.h"
#include "compiler/analysis/parts.h"
#include "compiler/analysis/user_option.h"
#include "compiler/sharding/passes.h"
#include "compiler/sharding/propagate/state_placements.h"
#include "dialects/graph/calls.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FINDEXPERTS
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

bool holdsExperts(StateOp state) {
  return pinnedDim(state, kExpertAxis).value_or(kNoDim) != kNoDim;
}

/// The read that a part of `weight` comes from, and its dimension there.
std::optional<std::pair<ReadOp, int64_t>> traceToRead(Value weight, DimPart part) {
  for (weight = sourcesOf(weight).front(); !weight.getDefiningOp<ReadOp>();) {
    Operation *op = weight.getDefiningOp();
    std::optional<Cut> cut = op->getNumOperands() == 1 ? cutThrough(op, 1, part) : std::nullopt;
    if (!cut || !cut->parts.front())
      return std::nullopt;
    weight = sourcesOf(op->getOperand(0)).front();
    part = *cut->parts.front();
  }
  return std::pair(weight.getDefiningOp<ReadOp>(), part.dim);
}

/// What may be the bias of a product, or null.
Value addedTo(Value product) {
  for (Operation *user : product.getUsers()) {
    auto map = dyn_cast<MapOp>(user);
    if (map && map.getFunction() == Function::Add)
      return map.getOperand(map.getOperand(0) == product);
    if (Value bias = map && map.getFunction() == Function::Cast ? addedTo(map) : nullptr)
      return bias;
  }
  return nullptr;
}

/// Experts are an index that a layer's input, its weight and its output all have.
void pinExperts(Shardable layer, const LayerAnalysis &layers, const StatePlacements &states) {
  for (const Factor &factor : layer.getFactors()) {
    if (factor.uses.size() <= layer->getNumOperands() || factor.splittableSize < 2)
      continue;
    for (const FactorUse &use : factor.uses) {
      Value tensor = tensorOf(layer, use.tensorIndex);
      if (tensor.getDefiningOp() == layer)
        tensor = addedTo(tensor);
      auto source = tensor && layers.isWeight(tensor)
                        ? traceToRead(tensor, {.dim = use.first, .size = factor.splittableSize})
                        : std::nullopt;
      if (source && !pinnedDim(states.of(source->first), kExpertAxis))
        for (StateOp state : states.instancesOf(states.of(source->first)))
          pinDim(state, kExpertAxis, source->second);
    }
  }
}

struct FindExperts : impl::FindExpertsBase<FindExperts> {
  using FindExpertsBase::FindExpertsBase;

  void runOnOperation() override {
    const SmallVector<ProgramOp> programs = programsOf(getOperation(), ProgramKind::Train);
    if (programs.empty() || llvm::any_of(getOperation().getOps<StateOp>(), holdsExperts))
      return;
    const StatePlacements states(getOperation());
    for (ProgramOp program : programs) {
      const LayerAnalysis layers(program);
      for (Operation *op : opsInOrder(program))
        if (phaseOf(op) == Phase::Forward && layers.contractsWeight(op))
          pinExperts(cast<Shardable>(op), layers, states);
    }
    if (warns && llvm::none_of(states.all(), holdsExperts))
      emitWarning(getOperation().getLoc())
          << UserOption::ExpertRanks
          << " splits nothing: no product of the model takes a stack of weights, and "
          << "no rule of " << UserOption::SplitRules << " names one";
  }
};

} // namespace
} // namespace dtc
