#include "compiler/analysis/op_cost.h"

#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc {

using namespace graph;

bool isFree(Operation *op) { return isa<ConstantOp, KeyOp, IotaOp, View>(op) || isWidening(op); }

bool isGiven(Operation *op) { return isa<ReadOp, InputOp, ScalarOp, ArgumentOp, IterationOp>(op); }

bool isSlight(Operation *op) {
  return isFree(op) || isGiven(op) ||
         (isa<MapOp, WhenOp>(op) && typeOf(op->getResult(0)).getNumElements() == 1);
}

} // namespace dtc
