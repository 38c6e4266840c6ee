// Ops that repeat or rearrange the elements of one tensor.
#include "dialects/graph/graph.h"
#include "dialects/graph/window.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// result[index] = input[source(index)]
std::vector<Array> rearrange(const Array &input, RankedTensorType type,
                             function_ref<Dims(DimsRef)> source) {
  Array result(type);
  forEachIndex(type.getShape(), [&](DimsRef index) { result[index] = input[source(index)]; });
  return {result};
}

AffineMap pickingMap(int64_t rank, DimsRef dims, MLIRContext *context) {
  auto results =
      llvm::map_to_vector(dims, [&](int64_t dim) { return getAffineDimExpr(dim, context); });
  return AffineMap::get(rank, 0, results, context);
}

Dims inverseOf(DimsRef permutation) {
  Dims inverse(permutation.size());
  for (int64_t i : range(0, std::ssize(permutation)))
    inverse[permutation[i]] = i;
  return inverse;
}

/// Replaces `op` with what `rewrite` makes of its operand, unless that is nothing.
LogicalResult replaceWith(Operation *op, PatternRewriter &rewriter,
                          function_ref<Value(Tensor input, DimsRef shape)> rewrite) {
  Builder b(originOf(op), rewriter);
  Tensor input(b, op->getOperand(0));
  DimsRef shape = shapeOf(op->getResult(0));
  // Any view of a tensor full of one number is another such tensor.
  auto repeated = input.value().getDefiningOp<BroadcastOp>();
  Value simpler = repeated && repeated.getDims().empty()
                      ? broadcastTo(input.wrap(repeated.getInput()), shape).value()
                      : rewrite(input, shape);
  if (!simpler)
    return failure();
  rewriter.replaceOp(op, simpler);
  return success();
}

} // namespace

//===--- graph.broadcast ---===//

LogicalResult BroadcastOp::verify() {
  if (!areAscendingDims(getDims(), getType().getRank()))
    return emitOpError("needs ascending dimensions of its result");
  if (DimsRef(pick(getType().getShape(), getDims())) != shapeOf(getInput()))
    return emitOpError("must keep the sizes of its operand's dimensions");
  return success();
}

std::vector<Array> BroadcastOp::evaluate(ArrayRef<Array> arrays) {
  return rearrange(arrays[0], getType(), [&](DimsRef index) { return pick(index, getDims()); });
}

SmallVector<Value> BroadcastOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {reduce(Reduction::Sum, gradient, otherDims(getType().getRank(), getDims()))};
}

SmallVector<Factor, 4> BroadcastOp::getFactors() {
  SmallVector<Factor, 4> factors;
  for (int64_t dim : range(0, getType().getRank()))
    factors.push_back({{{1, dim}}, getType().getDimSize(dim)});
  for (int64_t dim : range(0, std::ssize(getDims())))
    factors[getDims()[dim]].uses.push_back({0, dim});
  return factors;
}

AffineMap BroadcastOp::getSourceMap() {
  return pickingMap(getType().getRank(), getDims(), getContext());
}

LogicalResult BroadcastOp::canonicalize(BroadcastOp op, PatternRewriter &rewriter) {
  return replaceWith(op, rewriter, [&](Tensor input, DimsRef shape) -> Value {
    if (auto inner = input.value().getDefiningOp<BroadcastOp>())
      return broadcast(input.wrap(inner.getInput()), shape, pick(op.getDims(), inner.getDims()));
    return input.shape() == shape ? input.value() : Value();
  });
}

//===--- graph.reshape ---===//

LogicalResult ReshapeOp::verify() {
  if (getType().getNumElements() != getInput().getType().getNumElements())
    return emitOpError("must keep the number of elements");
  return success();
}

std::vector<Array> ReshapeOp::evaluate(ArrayRef<Array> arrays) {
  Array result = arrays[0];
  result.type = getType();
  return {result};
}

SmallVector<Value> ReshapeOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {reshape(gradient, shapeOf(getInput()))};
}

SmallVector<Factor, 4> ReshapeOp::getFactors() {
  return {{{{0, 0, getInput().getType().getRank()}, {1, 0, getType().getRank()}},
           getType().getNumElements()}};
}

bool ReshapeOp::carriesPendingSum(ArrayRef<bool>) { return true; }

AffineMap ReshapeOp::getSourceMap() {
  AffineExpr position = getAffineConstantExpr(0, getContext());
  for (auto [dim, size] : llvm::enumerate(getType().getShape()))
    position = position * size + getAffineDimExpr(dim, getContext());
  SmallVector<AffineExpr> results;
  DimsRef shape = shapeOf(getInput());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    results.push_back(position.floorDiv(product(shape.drop_front(dim + 1))) % shape[dim]);
  return AffineMap::get(getType().getRank(), 0, results, getContext());
}

LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  return replaceWith(op, rewriter, [&](Tensor input, DimsRef shape) -> Value {
    if (auto inner = input.value().getDefiningOp<ReshapeOp>())
      return reshape(input.wrap(inner.getInput()), shape);
    if (input.value().getDefiningOp<IotaOp>())
      return iota(input.builder(), shape);
    return input.shape() == shape ? input.value() : Value();
  });
}

//===--- graph.transpose ---===//

LogicalResult TransposeOp::verify() {
  if (!std::ranges::is_permutation(getPermutation(), range(0, getInput().getType().getRank())))
    return emitOpError("needs a permutation of its operand's dimensions");
  if (DimsRef(pick(shapeOf(getInput()), getPermutation())) != getType().getShape())
    return emitOpError("must have the permuted shape");
  return success();
}

std::vector<Array> TransposeOp::evaluate(ArrayRef<Array> arrays) {
  Dims inverse = inverseOf(getPermutation());
  return rearrange(arrays[0], getType(), [&](DimsRef index) { return pick(index, inverse); });
}

SmallVector<Value> TransposeOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {transpose(gradient, inverseOf(getPermutation()))};
}

SmallVector<Factor, 4> TransposeOp::getFactors() {
  SmallVector<Factor, 4> factors;
  for (int64_t dim : range(0, getType().getRank()))
    factors.push_back({{{0, getPermutation()[dim]}, {1, dim}}, getType().getDimSize(dim)});
  return factors;
}

bool TransposeOp::carriesPendingSum(ArrayRef<bool>) { return true; }

AffineMap TransposeOp::getSourceMap() {
  return pickingMap(getType().getRank(), inverseOf(getPermutation()), getContext());
}

LogicalResult TransposeOp::canonicalize(TransposeOp op, PatternRewriter &rewriter) {
  return replaceWith(op, rewriter, [&](Tensor input, DimsRef) -> Value {
    if (auto inner = input.value().getDefiningOp<TransposeOp>())
      return transpose(input.wrap(inner.getInput()),
                       pick(inner.getPermutation(), op.getPermutation()));
    return llvm::is_sorted(op.getPermutation()) ? input.value() : Value();
  });
}

//===--- graph.slice ---===//

static Window windowOf(SliceOp op) {
  return {shapeOf(op.getInput()), op.getType().getShape(), op.getStarts(), op.getSteps()};
}

LogicalResult SliceOp::verify() {
  return windowOf(*this).fits() ? success() : emitOpError("must lie inside its operand");
}

std::vector<Array> SliceOp::evaluate(ArrayRef<Array> arrays) {
  Window window = windowOf(*this);
  return rearrange(arrays[0], getType(), [&](DimsRef index) { return window.outerIndex(index); });
}

SmallVector<Value> SliceOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  Dims starts(getStarts()), steps(getSteps());
  for (int64_t dim : range(0, gradient.rank())) {
    if (steps[dim] > 0)
      continue;
    int64_t length = gradient.shape()[dim];
    gradient = sliceAlong(gradient, dim, length - 1, length, -1);
    starts[dim] += (length - 1) * steps[dim];
    steps[dim] = -steps[dim];
  }
  return {pad(gradient, starts, steps, shapeOf(getInput()))};
}

SmallVector<Factor, 4> SliceOp::getFactors() { return windowOf(*this).factors(); }

bool SliceOp::carriesPendingSum(ArrayRef<bool>) { return true; }

Operation *SliceOp::localize(const Shard &shard) {
  setStarts(localStarts(getStarts(), shard));
  return *this;
}

AffineMap SliceOp::getSourceMap() {
  SmallVector<AffineExpr> results;
  for (auto [dim, start, step] : llvm::enumerate(getStarts(), getSteps()))
    results.push_back(getAffineDimExpr(dim, getContext()) * step + start);
  return AffineMap::get(getType().getRank(), 0, results, getContext());
}

LogicalResult SliceOp::canonicalize(SliceOp op, PatternRewriter &rewriter) {
  return replaceWith(op, rewriter, [&](Tensor input, DimsRef shape) -> Value {
    if (auto inner = input.value().getDefiningOp<SliceOp>()) {
      Dims steps(op.getSteps());
      for (auto [step, innerStep] : llvm::zip_equal(steps, inner.getSteps()))
        step *= innerStep;
      return slice(input.wrap(inner.getInput()), windowOf(inner).outerIndex(op.getStarts()), steps,
                   shape);
    }
    return windowOf(op).isWhole() ? input.value() : Value();
  });
}

} // namespace dtc::graph
