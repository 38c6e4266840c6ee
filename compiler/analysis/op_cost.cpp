#include "compiler/analysis/op_cost.h"

#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc {

using namespace graph;

bool isFree(Operation *op) { return isa<ConstantOp, KeyOp, IotaOp, View>(op) || isWidening(op); }

bool isExpansion(Operation *op) { return isa<BroadcastOp, IotaOp>(op) || isWidening(op); }

bool isCostly(Operation *op) {
  auto costed = dyn_cast<Costed>(op);
  return costed && op->getNumOperands() > 1 &&
         costed.getFlops() > std::max(typeOf(op->getResult(0)).getNumElements(),
                                      typeOf(op->getOperand(0)).getNumElements());
}

bool isGiven(Operation *op) { return isa<ReadOp, InputOp, ScalarOp, ArgumentOp, IterationOp>(op); }

bool isSlight(Operation *op) {
  return isFree(op) || isGiven(op) ||
         (isa<MapOp, WhenOp>(op) && typeOf(op->getResult(0)).getNumElements() == 1);
}

} // namespace dtc
