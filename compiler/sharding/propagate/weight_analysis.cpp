#include "compiler/sharding/propagate/weight_analysis.h"

#include "dialects/graph/carried.h"

using namespace mlir;

namespace dtc {

using namespace graph;

static bool contractsOperands(Operation *op) {
  auto shardable = dyn_cast<Shardable>(op);
  return shardable && llvm::any_of(shardable.getFactors(), [](const Factor &factor) {
           return factor.reduction && factor.uses.size() > 1;
         });
}

bool holdsWeights(StateOp state) {
  return state.getRole() == Role::Parameter || state.getRole() == Role::Copy;
}

WeightAnalysis::WeightAnalysis(ProgramOp program, const SymbolTable &states) {
  for (Operation &op : *program.getBody()) {
    auto read = dyn_cast<ReadOp>(op);
    bool hasWeight = read ? holdsWeights(states.lookup<StateOp>(read.getState()))
                          : llvm::any_of(op.getOperands(), [&](Value x) { return isWeight(x); });
    if (bringsRows(&op) ||
        llvm::any_of(op.getOperands(), [&](Value x) { return dependsOnBatch(x); })) {
      fromBatch.insert_range(op.getResults());
      if (hasWeight && contractsOperands(&op))
        layers.insert(&op);
    } else if (hasWeight) {
      weights.insert_range(op.getResults());
    }
  }
}

} // namespace dtc
