#include "dialects/graph/broadcasted.h"

using namespace mlir;

namespace dtc::graph {
namespace {

Dims dimsLongerThanOne(DimsRef shape) {
  Dims dims = range(0, std::ssize(shape));
  llvm::erase_if(dims, [&](int64_t dim) { return shape[dim] == 1; });
  return dims;
}

Broadcasted throughViews(Broadcasted x) {
  while (std::optional<Dims> kept = dimsKeptBy(x.value.getDefiningOp())) {
    for (int64_t &dim : *kept)
      dim = dim == Broadcasted::kNone ? dim : x.dims[dim];
    x = {x.value.getDefiningOp()->getOperand(0), *kept};
  }
  return x;
}

} // namespace

std::optional<Dims> dimsKeptBy(Operation *view) {
  if (!isa_and_present<View>(view))
    return std::nullopt;
  DimsRef from = shapeOf(view->getOperand(0)), to = shapeOf(view->getResult(0));
  Dims sources = dimsLongerThanOne(from), targets = dimsLongerThanOne(to);
  if (auto broadcast = dyn_cast<BroadcastOp>(view)) {
    targets = pick(broadcast.getDims(), sources);
  } else if (auto transpose = dyn_cast<TransposeOp>(view)) {
    sources = pick(transpose.getPermutation(), targets);
  } else if (auto slice = dyn_cast<SliceOp>(view)) {
    if (from != to || llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
      return std::nullopt;
  } else if (pick(from, sources) != pick(to, targets)) {
    return std::nullopt;
  }
  Dims kept(from.size(), Broadcasted::kNone);
  for (auto [source, target] : llvm::zip_equal(sources, targets))
    kept[source] = target;
  return kept;
}

Broadcasted Broadcasted::of(Value whole) {
  Dims dims(shapeOf(whole).size(), kNone);
  for (int64_t dim : dimsLongerThanOne(shapeOf(whole)))
    dims[dim] = dim;
  return throughViews({whole, dims});
}

Broadcasted Broadcasted::operand(unsigned index) const {
  return throughViews({value.getDefiningOp()->getOperand(index), dims});
}

Tensor Broadcasted::compact(Builder &b, int64_t wholeRank) const {
  Dims order = range(0, std::ssize(dims)), shape(wholeRank, 1);
  llvm::stable_sort(order, [&](int64_t x, int64_t y) { return dims[x] < dims[y]; });
  for (auto [dim, size] : llvm::zip_equal(dims, shapeOf(value)))
    if (dim != kNone)
      shape[dim] = size;
  Tensor x(b, value);
  const bool isInOrder = llvm::is_sorted(pick(dims, dimsLongerThanOne(x.shape())));
  return reshape(isInOrder ? x : transpose(x, order), shape);
}

} // namespace dtc::graph
