// Ops for which the order along one dimension matters.
#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {
namespace {

SmallVector<Factor, 4> factorsBut(Value tensor, int64_t dim) {
  SmallVector<Factor, 4> factors = elementwiseFactors(shapeOf(tensor), 2);
  factors.erase(factors.begin() + dim);
  return factors;
}

} // namespace

//===--- graph.cumsum ---===//

LogicalResult CumsumOp::verify() {
  if (getDim() < 0 || getDim() >= getType().getRank())
    return emitOpError("sums along a dimension that its operand lacks");
  if (getType().getElementType().isInteger(1))
    return emitOpError("does no arithmetic on booleans");
  return success();
}

std::vector<Array> CumsumOp::evaluate(ArrayRef<Array> arrays) {
  Type type = getType().getElementType();
  Array result = arrays[0];
  forEachIndex(result.shape(), [&](DimsRef index) {
    Dims before(index);
    if (before[getDim()]-- > 0)
      result[index] = apply(Function::Add, {result[before], result[index]}, type, type);
  });
  return {result};
}

SmallVector<Value> CumsumOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {flip(cumsum(flip(gradient, getDim()), getDim()), getDim())};
}

SmallVector<Factor, 4> CumsumOp::getFactors() { return factorsBut(getResult(), getDim()); }

bool CumsumOp::carriesPendingSum(ArrayRef<bool>) { return true; }

int64_t CumsumOp::getFlops() { return getType().getNumElements(); }

//===--- graph.argsort ---===//

LogicalResult ArgsortOp::verify() {
  return getType().getRank() > 0 ? success() : emitOpError("needs a dimension to sort along");
}

std::vector<Array> ArgsortOp::evaluate(ArrayRef<Array> arrays) {
  Array result(getType());
  size_t length = getType().getShape().back();
  for (size_t first = 0; first < result.elements.size(); first += length) {
    auto keyOf = [&](int64_t index) {
      Number x = arrays[0].elements[first + index];
      return std::tuple(std::isnan(x.real), std::isnan(x.real) ? 0 : x.real, x.integer);
    };
    Dims order = range(0, static_cast<int64_t>(length));
    llvm::stable_sort(order, [&](int64_t a, int64_t b) {
      return getDescending() ? keyOf(a) > keyOf(b) : keyOf(a) < keyOf(b);
    });
    llvm::transform(order, &result.elements[first], Number::ofInteger);
  }
  return {result};
}

SmallVector<Factor, 4> ArgsortOp::getFactors() {
  return factorsBut(getResult(), getType().getRank() - 1);
}

} // namespace dtc::graph
