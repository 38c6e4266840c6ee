// Ops are visited in order. A widening sinks below the ops that only move elements, until it meets
// a product or a narrowing, which both absorb it. A narrowing rises above views, which a product
// then follows with its strides.
#include "compiler/precision/passes.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_NARROWPRODUCTS
#include "compiler/precision/passes.h.inc"

namespace {

using namespace graph;

/// If all the op's f32 operands are widened from one type, gives it their sources and returns that.
Type absorbWidenings(Operation *op) {
  Type half;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isF32)) {
    Operation *source = operand.getDefiningOp();
    if (!isWidening(source) || (half && half != getElementTypeOrSelf(source->getOperand(0))))
      return nullptr;
    half = getElementTypeOrSelf(source->getOperand(0));
  }
  for (OpOperand &operand : op->getOpOperands())
    if (isF32(operand.get()))
      operand.set(operand.get().getDefiningOp()->getOperand(0));
  return half;
}

/// Gives `result` 16 bits, and its users a widening of it.
void widenAfter(Value result, Type half) {
  Operation *op = result.getDefiningOp();
  result.setType(typeOf(result).clone(half));
  Builder b(originOf(op), op->getBlock(), std::next(op->getIterator()));
  Value wide = convert({b, result}, b.getF32Type());
  result.replaceAllUsesExcept(wide, wide.getDefiningOp());
}

void sinkWidening(Operation *mover) {
  if (Type half = absorbWidenings(mover))
    widenAfter(mover->getResult(0), half);
}

/// If the operand is a widening, takes that one's source instead and returns its element type.
Type absorbWidening(OpOperand &operand) {
  Operation *source = operand.get().getDefiningOp();
  if (!isWidening(source))
    return nullptr;
  operand.set(source->getOperand(0));
  return getElementTypeOrSelf(operand.get());
}

/// A widening sinks into a scan with a sliced or an invariant input, and out of it with a stack.
void sinkWideningsInto(ScanOp scan) {
  for (OpOperand &input : scan->getOpOperands().drop_front(scan.getCarried()))
    if (Type half = absorbWidening(input))
      for (ArgumentOp argument : bodyOf(scan).getOps<ArgumentOp>())
        if (argument.getIndex() == input.getOperandNumber())
          widenAfter(argument, half);
}

void sinkWideningsOutOf(ScanOp scan) {
  for (OpOperand &step : yieldOf(scan)->getOpOperands().drop_front(scan.getCarried()))
    if (Type half = absorbWidening(step))
      widenAfter(scan.getResult(step.getOperandNumber()), half);
}

/// Whether views take at least half of the tensor, as the query, key and value of a projection do.
bool isMostlyViewed(Value tensor) {
  int64_t viewed = 0;
  for (Operation *user : tensor.getUsers())
    viewed += isa<View>(user) ? bytesOf(user->getResult(0)) : 0;
  return 2 * viewed >= bytesOf(tensor);
}

/// The cast goes with the op that computes its operand, so that 16 bits leave that op's module.
Value narrowed(Value value, Type half, Builder &b, Phase phase) {
  Operation *op = value.getDefiningOp();
  if (isWidening(op) && getElementTypeOrSelf(op->getOperand(0)) == half)
    return op->getOperand(0);
  if (!isa_and_present<View>(op) || !isMostlyViewed(op->getOperand(0))) {
    b.setOrigin(originOf(value).withPhase(phase));
    return convert({b, value}, half);
  }
  Value source = narrowed(op->getOperand(0), half, b, phase);
  Operation *view = b.clone(*op);
  setOrigin(view, originOf(op).withPhase(phase));
  view->setOperand(0, source);
  view->getResult(0).setType(typeOf(value).clone(half));
  return view->getResult(0);
}

struct NarrowProducts : impl::NarrowProductsBase<NarrowProducts> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto product = dyn_cast<Product>(op); product && product.mayWiden()) {
        absorbWidenings(op);
      } else if (isa<Mover>(op)) {
        sinkWidening(op);
      } else if (auto scan = dyn_cast<ScanOp>(op)) {
        sinkWideningsInto(scan);
      } else if (isa<YieldOp>(op) && isa<ScanOp>(op->getParentOp())) {
        sinkWideningsOutOf(cast<ScanOp>(op->getParentOp()));
      } else if (isNarrowing(op)) {
        Builder b(originOf(op), op);
        Value result = op->getResult(0);
        result.replaceAllUsesWith(
            narrowed(op->getOperand(0), getElementTypeOrSelf(result), b, phaseOf(op)));
        op->erase();
      }
    }
  }
};

} // namespace
} // namespace dtc
