#include "compiler/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_THINSCATTERS
#include "compiler/passes.h.inc"

namespace {

using namespace graph;

/// The addition that is all that reads `value`, or null.
MapOp sumOf(Value value) {
  auto sum = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : MapOp();
  return sum && sum.getFunction() == Function::Add ? sum : MapOp();
}

/// total + (x + scatter) => (total + x) + scatter, where a loop carries `total`. Both additions can
/// then be done in place.
void addLast(ScatterOp scatter) {
  MapOp inner = sumOf(scatter), outer = inner ? sumOf(inner) : MapOp();
  if (!outer)
    return;
  OpOperand &total = outer->getOpOperand(outer.getOperand(0) == inner);
  if (!total.get().getDefiningOp<ArgumentOp>())
    return;
  inner->moveBefore(outer);
  inner->replaceUsesOfWith(scatter, total.get());
  total.set(scatter);
}

struct ThinScatters : impl::ThinScattersBase<ThinScatters> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([](ScatterOp scatter) { addLast(scatter); });
  }
};

} // namespace
} // namespace dtc
