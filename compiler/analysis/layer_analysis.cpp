#include "compiler/analysis/layer_analysis.h"

#include "compiler/analysis/inlined_view.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

static bool isOneNumber(Operation *op) {
  return op->getNumResults() == 1 && typeOf(op->getResult(0)).getNumElements() == 1;
}

bool holdsWeights(StateOp state) {
  return state.getRole() == Role::Parameter || state.getRole() == Role::Copy;
}

LayerAnalysis::LayerAnalysis(ProgramOp program) {
  const SymbolTable states(program->getParentOp());
  const InlinedView view(program);
  // What a block gives reaches the input of the next, which is the same value. So the ops are
  // visited until no value that crosses a border learns anything new.
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation *op : view.ops()) {
      auto read = dyn_cast<ReadOp>(op);
      unsigned own = bringsRows(op) ? kBatch : 0;
      if (read && holdsWeights(states.lookup<StateOp>(read.getState())))
        own |= kParameters;
      for (Value operand : op->getOperands()) {
        if (isBorder(operand.getDefiningOp())) {
          unsigned arriving = 0;
          for (Value source : view.sourcesOf(operand))
            arriving |= facts.lookup(source);
          changed |= std::exchange(facts[operand], arriving) != arriving;
        }
        own |= isa<CountOp>(op) ? 0 : facts.lookup(operand) & (kBatch | kParameters);
      }
      for (Value result : op->getResults())
        facts[result] |= own;
      if (isOneNumber(op) && appliesWeight(op, /*orScale=*/true))
        facts[op->getResult(0)] |= kScale;
    }
  }
}

bool LayerAnalysis::appliesWeight(Operation *op, bool orScale) const {
  return op->getNumResults() > 0 && dependsOnBatch(op->getResult(0)) &&
         llvm::any_of(op->getOperands(), [&](Value operand) {
           return isWeight(operand) || (orScale && has(operand, kScale));
         });
}

bool LayerAnalysis::isLayer(Operation *op) const {
  return appliesWeight(op, /*orScale=*/true) && !isOneNumber(op) && phaseOf(op) == Phase::Forward;
}

bool LayerAnalysis::contractsWeight(Operation *op) const {
  auto shardable = dyn_cast<Shardable>(op);
  return shardable && appliesWeight(op, /*orScale=*/false) &&
         llvm::any_of(shardable.getFactors(), [](const Factor &factor) {
           return factor.reduction && factor.uses.size() > 1;
         });
}

} // namespace dtc
