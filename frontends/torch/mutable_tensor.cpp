#include "frontends/torch/mutable_tensor.h"

#include "dialects/graph/graph.h"

using namespace mlir;
using namespace dtc::graph;

namespace dtc::torch {
namespace {

/// The operand of `view`, changed so that its result would be `next`.
Tensor writeThrough(Operation *view, Tensor next) {
  constexpr const char *kRefusal =
      "it writes through a view in which elements may overlap, such as "
      "one from expand, unfold or as_strided; write to a clone instead";
  if (view == nullptr || view->getNumOperands() != 1)
    throw ShapeError(kRefusal);
  Tensor whole = next.wrap(view->getOperand(0));
  if (isa<ReshapeOp, BroadcastOp>(view) && product(whole.shape()) == product(next.shape()))
    return reshape(next, whole.shape());
  if (auto op = dyn_cast<TransposeOp>(view)) {
    Dims inverse(op.getPermutation().size());
    for (auto [i, dim] : llvm::enumerate(op.getPermutation()))
      inverse[dim] = static_cast<int64_t>(i);
    return transpose(next, inverse);
  }
  if (auto op = dyn_cast<SliceOp>(view)) {
    auto place = [&](Tensor x) { return pad(x, op.getStarts(), op.getSteps(), whole.shape()); };
    graph::Builder &b = next.builder();
    Tensor written = place(broadcastTo(constant(b, 1.0, b.getI1Type()), next.shape()));
    return select(written, place(next), whole);
  }
  if (auto op = dyn_cast<MapOp>(view); op && op.getFunction() == Function::Detach)
    return withGradientOf(whole, next);
  // A change of type is no view in PyTorch, so this one only stands for the same 16-bit floats.
  if (auto op = dyn_cast<MapOp>(view); op && op.getFunction() == Function::Cast)
    return convert(next, whole.elementType());
  throw ShapeError(kRefusal);
}

} // namespace

MutableTensor::MutableTensor(Value value, std::shared_ptr<MutableTensor> base, Replay replay)
    : value(value), base(std::move(base)), source(this->base->read()), replay(std::move(replay)) {}

Value MutableTensor::read() {
  if (Value now = base ? base->read() : Value(); now != source) {
    value = replay(now);
    source = now;
  }
  return value;
}

void MutableTensor::write(Tensor next) {
  if (base) {
    Tensor whole = next;
    // The ops of a new replay lead back to the base, as those of a written value do not.
    source = base->read();
    for (Value view = replay(source); view != source; view = view.getDefiningOp()->getOperand(0))
      whole = writeThrough(view.getDefiningOp(), whole);
    base->write(whole);
    source = whole;
  }
  value = next;
}

Tensor withGradientOf(Tensor previous, Tensor next) {
  if (!previous.isFloat())
    return next;
  // Zero, but for an infinity, which gives NaN.
  Tensor carrier = previous - map(Function::Detach, {previous});
  return map(Function::Detach, {next}) +
         select(equal(carrier, carrier), carrier, fullLike(carrier, 0));
}

} // namespace dtc::torch
