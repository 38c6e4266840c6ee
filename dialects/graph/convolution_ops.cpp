// A convolution ties three tensors together, and is linear in each. One op finds any of them from
// the other two, so its gradients are that op again.
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {
namespace {

using enum ConvolutionTensor;

constexpr std::array kTensors = {Input, Weight, Output};

/// The number of a tensor among the op's operands and then its result.
unsigned numberOf(ConvolveOp op, ConvolutionTensor which) {
  return which == op.getComputed() ? 2 : static_cast<unsigned>(which) - (which > op.getComputed());
}

} // namespace

Value ConvolveOp::getTensor(ConvolutionTensor which) {
  return which == getComputed() ? getResult() : getOperand(numberOf(*this, which));
}

LogicalResult ConvolveOp::verify() {
  DimsRef x = shapeOf(getTensor(Input)), w = shapeOf(getTensor(Weight));
  DimsRef y = shapeOf(getTensor(Output));
  if (getStrides().empty() ||
      !llvm::all_equal({x.size(), w.size(), y.size(), getStrides().size() + 2,
                        getPadding().size() + 2, getDilations().size() + 2}))
    return emitOpError("needs a stride, a padding and a dilation for each spatial dimension");
  if (*llvm::min_element(join({getStrides(), getDilations(), {getGroups()}})) < 1 ||
      *llvm::min_element(getPadding()) < 0)
    return emitOpError("needs positive strides, dilations and groups, and no negative padding");
  if (x[0] != y[0] || w[0] != y[1] || w[0] % getGroups() != 0 || w[1] * getGroups() != x[1])
    return emitOpError("needs batches and channels that agree");
  return success();
}

std::vector<Array> ConvolveOp::evaluate(ArrayRef<Array> arrays) {
  DimsRef x = shapeOf(getTensor(Input)), w = shapeOf(getTensor(Weight));
  Array result(getType());
  forEachIndex(shapeOf(getTensor(Output)), [&](DimsRef out) {
    forEachIndex(w.drop_front(), [&](DimsRef tap) {
      Dims in = {out[0], out[1] / (w[0] / getGroups()) * w[1] + tap[0]};
      for (size_t dim = 0; dim < getStrides().size(); ++dim) {
        in.push_back(out[dim + 2] * getStrides()[dim] + tap[dim + 1] * getDilations()[dim] -
                     getPadding()[dim]);
        if (in.back() < 0 || in.back() >= x[dim + 2])
          return;
      }
      std::array<Dims, 3> indices;
      indices[numberOf(*this, Input)] = in;
      indices[numberOf(*this, Weight)] = join({{out[1]}, tap});
      indices[numberOf(*this, Output)] = Dims(out);
      result[indices[2]].real += arrays[0][indices[0]].real * arrays[1][indices[1]].real;
    });
  });
  return {result};
}

SmallVector<Value> ConvolveOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool> wanted) {
  Tensor gradient(b, cotangents[0]);
  return forEachWanted(wanted, [&](unsigned operand) {
    ConvolutionTensor sought = Input;
    SmallVector<Value, 2> known;
    for (ConvolutionTensor which : kTensors)
      if (numberOf(*this, which) == operand)
        sought = which;
      else
        known.push_back(which == getComputed() ? gradient.value() : getTensor(which));
    return gradient.wrap(create(b, getOperand(operand).getType(), sought, known[0], known[1],
                                getStrides(), getPadding(), getDilations(), getGroups()));
  });
}

// Groups tie the channels together, which leaves only the batch.
SmallVector<Factor, 4> ConvolveOp::getFactors() {
  auto shared = [&](ConvolutionTensor first, int64_t firstDim, ConvolutionTensor second,
                    int64_t secondDim) {
    Factor factor{{{numberOf(*this, first), firstDim}, {numberOf(*this, second), secondDim}},
                  shapeOf(getTensor(first))[firstDim]};
    llvm::sort(factor.uses, [](FactorUse a, FactorUse b) { return a.tensorIndex < b.tensorIndex; });
    if (first != getComputed() && second != getComputed())
      factor.reduction = Reduction::Sum;
    return factor;
  };
  if (getGroups() > 1)
    return {shared(Input, 0, Output, 0)};
  return {shared(Input, 0, Output, 0), shared(Weight, 0, Output, 1), shared(Input, 1, Weight, 1)};
}

int64_t ConvolveOp::getFlops() {
  return 2 * product(shapeOf(getTensor(Output))) * product(shapeOf(getTensor(Weight)).drop_front());
}

} // namespace dtc::graph
