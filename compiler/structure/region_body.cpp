#include "compiler/structure/region_body.h"

#include "compiler/analysis/op_cost.h"

using namespace mlir;

namespace dtc {

using namespace graph;

RegionBody::RegionBody(Origin origin)
    : code(std::make_unique<Block>()), b(origin, origin.location().getContext()) {
  b.setInsertionPointToEnd(code.get());
}

Value RegionBody::addInput(Value outer) {
  outerValues.push_back(outer);
  Builder at(originOf(outer), b);
  return ArgumentOp::create(at, outer.getType(), std::ssize(outerValues) - 1);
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
  b.setOrigin(originOf(op));
  YieldOp::create(b, yielded);
  op->getRegion(0).push_back(code.release());
}

} // namespace dtc
