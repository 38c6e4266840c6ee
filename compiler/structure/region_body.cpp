#include "compiler/structure/region_body.h"

#include "compiler/analysis/op_cost.h"

using namespace mlir;

namespace dtc {

using namespace graph;

RegionBody::RegionBody(Location location)
    : code(std::make_unique<Block>()), b(location, location.getContext()) {
  b.setInsertionPointToEnd(code.get());
}

Value RegionBody::addInput(Value outer) {
  outerValues.push_back(outer);
  return ArgumentOp::create(b, outer.getLoc(), outer.getType(), std::ssize(outerValues) - 1);
}

Value RegionBody::carry(Value first) { return addInput(first); }

Value RegionBody::lookup(Value outer) {
  if (!mapping.contains(outer)) {
    if (isFree(outer.getDefiningOp()))
      copy(outer.getDefiningOp());
    else
      map(outer, addInput(outer));
  }
  return mapping.lookup(outer);
}

void RegionBody::copy(Operation *op) {
  for (Value operand : op->getOperands())
    lookup(operand);
  b.clone(*op, mapping);
}

void RegionBody::finish(Control op, ValueRange yielded) {
  YieldOp::create(b, op.getLoc(), yielded);
  op->getRegion(0).push_back(code.release());
}

} // namespace dtc
