// Ops that combine elements along dimensions.
#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {

//===--- graph.reduce ---===//

static Dims keptDims(ReduceOp op) {
  return otherDims(op.getInput().getType().getRank(), op.getDims());
}

LogicalResult ReduceOp::verify() {
  if (getDims().empty() || !areAscendingDims(getDims(), getInput().getType().getRank()))
    return emitOpError("needs ascending dimensions of its operand");
  if (DimsRef(pick(shapeOf(getInput()), keptDims(*this))) != getType().getShape())
    return emitOpError("must have the shape of the dimensions that it keeps");
  if (!accepts(infoOf(combinerOf(getReduction())).signature, getType().getElementType()))
    return emitOpError("does no arithmetic on booleans");
  return success();
}

std::vector<Array> ReduceOp::evaluate(ArrayRef<Array> arrays) {
  Type type = getType().getElementType();
  Array result(getType());
  llvm::fill(result.elements, identityOf(getReduction(), type));
  Dims kept = keptDims(*this);
  Function combiner = combinerOf(getReduction());
  forEachIndex(arrays[0].shape(), [&](DimsRef index) {
    Number &total = result[pick(index, kept)];
    total = apply(combiner, {total, arrays[0][index]}, type, type);
  });
  return {result};
}

SmallVector<Value> ReduceOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  Tensor x = gradient.wrap(getInput()), y = gradient.wrap(getResult());
  auto spread = [&](Tensor reduced) { return broadcast(reduced, x.shape(), keptDims(*this)); };
  auto howMany = [&](Tensor mask) {
    return reduce(Reduction::Sum, convert(mask, x.elementType()), getDims());
  };
  switch (getReduction()) {
  case Reduction::Sum:
    return {spread(gradient)};
  case Reduction::Max:
  case Reduction::Min: {
    Tensor wins = equal(x, spread(y));
    return {select(wins, spread(gradient / howMany(wins)), fullLike(x, 0))};
  }
  case Reduction::Product: {
    // The product of the other elements, found without dividing by zero.
    Tensor isZero = equal(x, fullLike(x, 0));
    Tensor nonzero = select(isZero, fullLike(x, 1), x);
    Tensor others = spread(gradient * reduce(Reduction::Product, nonzero, getDims())) / nonzero;
    Tensor noOtherZero = equal(spread(howMany(isZero)), convert(isZero, x.elementType()));
    return {select(noOtherZero, others, fullLike(x, 0))};
  }
  }
  llvm_unreachable("unknown reduction");
}

SmallVector<Factor, 4> ReduceOp::getFactors() {
  SmallVector<Factor, 4> factors = elementwiseFactors(shapeOf(getInput()), 1);
  for (int64_t dim : getDims())
    factors[dim].reduction = getReduction();
  int64_t resultDim = 0;
  for (int64_t dim : keptDims(*this))
    factors[dim].uses.push_back({1, resultDim++});
  return factors;
}

bool ReduceOp::carriesPendingSum(ArrayRef<bool>) { return getReduction() == Reduction::Sum; }

int64_t ReduceOp::getFlops() { return getInput().getType().getNumElements(); }

//===--- graph.dot ---===//

namespace {

/// The roles of one operand's dimensions.
struct Side {
  Side(DotOp op, unsigned operand)
      : value(op->getOperand(operand)), batch(operand ? op.getRhsBatch() : op.getLhsBatch()),
        contracted(operand ? op.getRhsContracted() : op.getLhsContracted()),
        free(otherDims(typeOf(value).getRank(), join({batch, contracted}))) {}

  Dims sizes(DimsRef dims) const { return pick(shapeOf(value), dims); }
  bool isValid() const {
    return std::ranges::is_permutation(join({batch, contracted, free}),
                                       range(0, typeOf(value).getRank()));
  }

  Value value;
  DimsRef batch, contracted;
  Dims free;
};

/// The positions in `values` of its elements, from the least to the greatest.
Dims sortingOrder(DimsRef values) {
  Dims order = range(0, std::ssize(values));
  llvm::sort(order, [&](int64_t a, int64_t b) { return values[a] < values[b]; });
  return order;
}

} // namespace

SmallVector<int64_t> DotOp::getFreeDims(unsigned operand) { return Side(*this, operand).free; }

LogicalResult DotOp::verify() {
  Side lhs(*this, 0), rhs(*this, 1);
  if (!lhs.isValid() || !rhs.isValid())
    return emitOpError("names a dimension twice, or one that its operand lacks");
  if (lhs.sizes(lhs.batch) != rhs.sizes(rhs.batch) ||
      lhs.sizes(lhs.contracted) != rhs.sizes(rhs.contracted))
    return emitOpError("pairs dimensions of different sizes");
  Dims shape = join({lhs.sizes(lhs.batch), lhs.sizes(lhs.free), rhs.sizes(rhs.free)});
  if (DimsRef(shape) != getType().getShape())
    return emitOpError() << "gives " << getType().clone(shape);
  return success();
}

std::vector<Array> DotOp::evaluate(ArrayRef<Array> arrays) {
  Side lhs(*this, 0), rhs(*this, 1);
  Dims lhsOrder = sortingOrder(join({lhs.batch, lhs.free, lhs.contracted}));
  Dims rhsOrder = sortingOrder(join({rhs.batch, rhs.free, rhs.contracted}));
  Array result(getType());
  forEachIndex(result.shape(), [&](DimsRef index) {
    DimsRef batch = index.take_front(lhs.batch.size()), free = index.drop_front(batch.size());
    DimsRef row = free.take_front(lhs.free.size()), column = free.drop_front(row.size());
    double &sum = result[index].real;
    forEachIndex(lhs.sizes(lhs.contracted), [&](DimsRef k) {
      sum += arrays[0][pick(join({batch, row, k}), lhsOrder)].real *
             arrays[1][pick(join({batch, column, k}), rhsOrder)].real;
    });
  });
  return {result};
}

// Contracts the gradient with the other operand, over that operand's free dimensions.
SmallVector<Value> DotOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool> wanted) {
  Tensor gradient(b, cotangents[0]);
  return forEachWanted(wanted, [&](unsigned operand) {
    Side own(*this, operand), other(*this, 1 - operand);
    Dims batch = range(0, std::ssize(own.batch));
    int64_t first = std::ssize(batch) + (operand == 0 ? std::ssize(own.free) : 0);
    Dims shared = range(first, first + std::ssize(other.free));
    Dims contracted = pick(own.contracted, sortingOrder(other.contracted));

    // Of the two orders of the product, take the one that ends in the operand's last dimension.
    Tensor partner = gradient.wrap(other.value);
    if (llvm::is_contained(own.free, typeOf(own.value).getRank() - 1))
      return transpose(dot(partner, gradient, other.batch, batch, other.free, shared),
                       sortingOrder(join({own.batch, contracted, own.free})));
    return transpose(dot(gradient, partner, batch, other.batch, shared, other.free),
                     sortingOrder(join({own.batch, own.free, contracted})));
  });
}

SmallVector<Factor, 4> DotOp::getFactors() {
  Side lhs(*this, 0), rhs(*this, 1);
  SmallVector<Factor, 4> factors;
  int64_t dim = 0;
  for (auto [left, right] : llvm::zip_equal(lhs.batch, rhs.batch))
    factors.push_back({{{0, left}, {1, right}, {2, dim++}}, shapeOf(lhs.value)[left]});
  for (int64_t left : lhs.free)
    factors.push_back({{{0, left}, {2, dim++}}, shapeOf(lhs.value)[left]});
  for (int64_t right : rhs.free)
    factors.push_back({{{1, right}, {2, dim++}}, shapeOf(rhs.value)[right]});
  for (auto [left, right] : llvm::zip_equal(lhs.contracted, rhs.contracted))
    factors.push_back({{{0, left}, {1, right}}, shapeOf(lhs.value)[left], Reduction::Sum});
  return factors;
}

int64_t DotOp::getFlops() {
  return 2 * getType().getNumElements() * product(pick(shapeOf(getLhs()), getLhsContracted()));
}

} // namespace dtc::graph
