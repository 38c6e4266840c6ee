// Ops that lay tensors out inside a larger one.
#include "dialects/graph/graph.h"
#include "dialects/graph/window.h"

#include <numeric>

using namespace mlir;

namespace dtc::graph {

//===--- graph.pad ---===//

static Window windowOf(PadOp op) {
  return {op.getType().getShape(), shapeOf(op.getInput()), op.getStarts(), op.getSteps()};
}

LogicalResult PadOp::verify() {
  if (llvm::any_of(getSteps(), [](int64_t step) { return step < 1; }))
    return emitOpError("needs positive steps");
  return windowOf(*this).fits() ? success() : emitOpError("must hold its whole operand");
}

std::vector<Array> PadOp::evaluate(ArrayRef<Array> arrays) {
  Array result(getType());
  Window window = windowOf(*this);
  forEachIndex(window.inner,
               [&](DimsRef index) { result[window.outerIndex(index)] = arrays[0][index]; });
  return {result};
}

SmallVector<Value> PadOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {slice(gradient, getStarts(), getSteps(), shapeOf(getInput()))};
}

SmallVector<Factor, 4> PadOp::getFactors() { return windowOf(*this).factors(); }

bool PadOp::carriesPendingSum(ArrayRef<bool>) { return true; }

Operation *PadOp::localize(const Shard &shard) {
  setStarts(localStarts(getStarts(), shard));
  return *this;
}

LogicalResult PadOp::canonicalize(PadOp op, PatternRewriter &rewriter) {
  if (!windowOf(op).isWhole())
    return failure();
  rewriter.replaceOp(op, op.getInput());
  return success();
}

//===--- graph.concat ---===//

LogicalResult ConcatOp::verify() {
  int64_t dim = getDim(), length = 0;
  if (dim < 0 || dim >= getType().getRank())
    return emitOpError("joins along a dimension that its result lacks");
  Dims others = otherDims(getType().getRank(), {dim});
  for (Value input : getInputs()) {
    if (typeOf(input).getRank() != getType().getRank() ||
        pick(shapeOf(input), others) != pick(getType().getShape(), others))
      return emitOpError("needs equal sizes in all other dimensions");
    length += shapeOf(input)[dim];
  }
  if (length != getType().getDimSize(dim))
    return emitOpError() << "joins " << length << " elements, not " << getType().getDimSize(dim);
  return success();
}

std::vector<Array> ConcatOp::evaluate(ArrayRef<Array> arrays) {
  Array result(getType());
  int64_t start = 0;
  for (const Array &part : arrays) {
    forEachIndex(part.shape(), [&](DimsRef index) {
      Dims target(index);
      target[getDim()] += start;
      result[target] = part[index];
    });
    start += part.shape()[getDim()];
  }
  return {result};
}

SmallVector<Value> ConcatOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool> wanted) {
  Tensor gradient(b, cotangents[0]);
  return forEachWanted(wanted, [&](unsigned operand) {
    int64_t start = 0;
    for (Value earlier : getInputs().take_front(operand))
      start += shapeOf(earlier)[getDim()];
    return sliceAlong(gradient, getDim(), start, shapeOf(getInputs()[operand])[getDim()]);
  });
}

SmallVector<Factor, 4> ConcatOp::getFactors() {
  SmallVector<Factor, 4> factors = elementwiseFactors(getType().getShape(), getNumOperands() + 1);
  int64_t &splittableSize = factors[getDim()].splittableSize;
  for (Value input : getInputs())
    splittableSize = std::gcd(splittableSize, shapeOf(input)[getDim()]);
  return factors;
}

bool ConcatOp::carriesPendingSum(ArrayRef<bool> pending) {
  return !llvm::is_contained(pending, false);
}

} // namespace dtc::graph
