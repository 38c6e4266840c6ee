// The libraries want images as NHWC, and models give them as NCHW. So each convolution gets a
// transpose before it and one after it. The one after it then sinks through the ops that follow,
// until it cancels against that of the next convolution or meets an op that needs the original
// order:
//
//     conv(T(x)) -> T' -> relu -> T -> conv -> T'    =>    conv(T(x)) -> relu -> conv -> T'
#include "compiler/fusion/libraries/convolution/channels_last.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// The dimensions in their order, but with `dim` last.
Dims orderOf(int64_t rank, int64_t dim) { return join({otherDims(rank, {dim}), {dim}}); }

/// Where each of `dims` stands in `order`.
Dims placesIn(DimsRef order, DimsRef dims) {
  return llvm::map_to_vector(
      dims, [&](int64_t dim) -> int64_t { return llvm::find(order, dim) - order.begin(); });
}

/// The dimension that holds the same indices after a reshape, if one does.
std::optional<int64_t> followReshape(DimsRef from, DimsRef to, int64_t dim) {
  for (int64_t other : range(0, std::ssize(to)))
    if (to[other] == from[dim] && product(to.take_front(other)) == product(from.take_front(dim)))
      return other;
  return std::nullopt;
}

} // namespace

Tensor permute(Tensor x, DimsRef permutation) {
  Dims moved(permutation);
  llvm::erase_if(moved, [&](int64_t dim) { return x.shape()[dim] == 1; });
  return llvm::is_sorted(moved) ? reshape(x, pick(x.shape(), permutation))
                                : transpose(x, permutation);
}

Tensor ChannelsLast::of(Tensor x, int64_t dim) const {
  Dims order = orderOf(x.rank(), dim);
  if (const auto *found = sources.find(x); found != sources.end() && found->second.dim == dim)
    return x.wrap(found->second.value);
  // Fusion knows a broadcast for what it is, but not the transpose of one.
  auto repeated = x.value().getDefiningOp<BroadcastOp>();
  if (!repeated)
    return permute(x, order);
  Tensor input = x.wrap(repeated.getInput());
  Dims dims = placesIn(order, repeated.getDims());
  if (const auto *own = llvm::find(repeated.getDims(), dim); own != repeated.getDims().end())
    input = of(input, own - repeated.getDims().begin());
  llvm::sort(dims);
  return broadcast(input, pick(x.shape(), order), dims);
}

void ChannelsLast::replace(Operation *op, Tensor permuted, int64_t dim) {
  Tensor restored =
      permuted.rank() < 2
          ? permuted
          : permute(permuted, placesIn(orderOf(permuted.rank(), dim), range(0, permuted.rank())));
  op->getResult(0).replaceAllUsesWith(restored);
  op->erase();
  if (restored.value() != permuted.value())
    sources[restored] = {permuted, dim};
}

void ChannelsLast::sinkThrough(Operation *op) {
  auto first = llvm::find_if(op->getOperands(), [&](Value x) { return sources.contains(x); });
  if (first == op->operand_end())
    return;
  Builder b(originOf(op), op);
  if (std::optional<Permuted> permuted = propagate(op, sources.lookup(*first), b))
    replace(op, {b, permuted->value}, permuted->dim);
}

std::optional<ChannelsLast::Permuted>
ChannelsLast::propagate(Operation *op, const Permuted &operand, Builder &b) const {
  Tensor x(b, operand.value);
  int64_t dim = operand.dim;
  Dims order = orderOf(x.rank(), dim);
  auto shapeWith = [&](int64_t last) {
    DimsRef shape = shapeOf(op->getResult(0));
    return pick(shape, orderOf(std::ssize(shape), last));
  };
  auto operands = [&] {
    return llvm::map_to_vector(op->getOperands(), [&](Value each) { return of({b, each}, dim); });
  };
  return llvm::TypeSwitch<Operation *, std::optional<Permuted>>(op)
      .Case<MapOp, BarrierOp>([&](Operation *) {
        SmallVector<Tensor> moved = operands();
        Operation *copy = b.clone(*op);
        copy->setOperands(SmallVector<Value>(moved.begin(), moved.end()));
        copy->getResult(0).setType(typeOf(op->getResult(0)).clone(x.shape()));
        return Permuted{copy->getResult(0), dim};
      })
      .Case([&](ConcatOp all) {
        return Permuted{concat(operands(), placesIn(order, {all.getDim()}).front()), dim};
      })
      .Case([&](SliceOp part) {
        return Permuted{
            slice(x, pick(part.getStarts(), order), pick(part.getSteps(), order), shapeWith(dim)),
            dim};
      })
      .Case([&](PadOp wider) {
        return Permuted{
            pad(x, pick(wider.getStarts(), order), pick(wider.getSteps(), order), shapeWith(dim)),
            dim};
      })
      .Case([&](BroadcastOp repeated) {
        int64_t last = repeated.getDims()[dim];
        return Permuted{of({b, repeated}, last), last};
      })
      .Case([&](ReduceOp sum) {
        Tensor reduced = reduce(sum.getReduction(), x, placesIn(order, sum.getDims()));
        Dims kept = otherDims(x.rank(), sum.getDims());
        return Permuted{convert(reduced, sum.getType().getElementType()),
                        llvm::is_contained(kept, dim) ? placesIn(kept, {dim}).front()
                                                      : reduced.rank() - 1};
      })
      .Case([&](TransposeOp turned) {
        int64_t last = placesIn(turned.getPermutation(), {dim}).front();
        return Permuted{
            permute(x, placesIn(order, pick(turned.getPermutation(), orderOf(x.rank(), last)))),
            last};
      })
      .Case([&](ReshapeOp other) -> std::optional<Permuted> {
        std::optional<int64_t> last = followReshape(shapeOf(other.getInput()), shapeOf(other), dim);
        if (!last)
          return std::nullopt;
        return Permuted{reshape(x, shapeWith(*last)), *last};
      })
      .Default(std::nullopt);
}

void ChannelsLast::finish() {
  for (Value restored : llvm::reverse(llvm::make_first_range(sources)))
    if (restored.use_empty())
      restored.getDefiningOp()->erase();
  sources.clear();
}

} // namespace dtc::fusion
