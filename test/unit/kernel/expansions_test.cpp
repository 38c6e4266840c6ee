// The primitives that become several kernels.
#include "test/unit/kernel/experiment.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace dtc::test {

using namespace graph;

namespace {

Tensor numbers(Experiment &experiment, DimsRef shape, ArrayRef<double> values) {
  Array array(RankedTensorType::get(shape, experiment.b.getF32Type()));
  llvm::transform(values, array.elements.begin(), Number::ofReal);
  return experiment.input(array);
}

std::vector<double> realsOf(const Array &array) {
  std::vector<double> reals;
  reals.reserve(array.elements.size());
  for (Number number : array.elements)
    reals.push_back(number.real + static_cast<double>(number.integer));
  return reals;
}

TEST(Convolution, ByHand) {
  Experiment experiment;
  Tensor x = numbers(experiment, {1, 1, 5}, {1, 2, 3, 4, 5});
  Tensor weight = numbers(experiment, {1, 1, 3}, {1, 10, 100});
  Convolution how{.strides = {2}, .padding = {1}, .dilations = {1}};
  Tensor back = convolveTransposed(numbers(experiment, {1, 1, 3}, {1, 2, 3}), weight, how, {5});
  std::vector<Array> results = experiment.run({convolve(x, weight, how), back});
  EXPECT_EQ(realsOf(results[0]), (std::vector<double>{210, 432, 54}));
  EXPECT_EQ(realsOf(results[1]), (std::vector<double>{10, 102, 20, 203, 30}));
}

TEST(Convolution, AndItsAdjointsMatchTheReference) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Experiment e(seed);
    Convolution how{.groups = e.draw(1, 3)};
    Dims weight = {how.groups * e.draw(1, 3), e.draw(1, 3)};
    Dims input = {e.draw(1, 3), how.groups * weight[1]};
    int64_t rank = e.draw(1, 3);
    for (int64_t dim = 0; dim < rank; ++dim) {
      how.strides.push_back(e.draw(1, 3));
      how.dilations.push_back(e.draw(1, 2));
      how.padding.push_back(e.draw(0, 5 - rank));
      weight.push_back(e.draw(1, 3));
      input.push_back((weight.back() - 1) * how.dilations.back() + e.draw(1, 40 / (rank * rank)));
    }
    Type type = seed % 5 ? Type(e.b.getF32Type()) : e.b.getBF16Type();
    auto y = convolve(e.input(input, type), e.input(weight, type), how);
    auto op = y.value().getDefiningOp<ConvolveOp>();
    Tensor gradient = e.input(y.shape(), type);
    auto gradients = op.vjp(e.b, {gradient.value()}, {true, true});
    ASSERT_NO_FATAL_FAILURE(e.check({y, y.wrap(gradients[0]), y.wrap(gradients[1])}));
  }
}

TEST(Argsort, IsStableAndPutsNaNAboveAll) {
  Experiment experiment;
  Tensor x = numbers(experiment, {6}, {2, NAN, 1, 2, INFINITY, NAN});
  std::vector<Array> results = experiment.run({argsort(x, false), argsort(x, true)});
  EXPECT_EQ(realsOf(results[0]), (std::vector<double>{2, 0, 3, 4, 1, 5}));
  EXPECT_EQ(realsOf(results[1]), (std::vector<double>{1, 5, 4, 0, 3, 2}));
}

TEST(Sequences, MatchTheReference) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (auto [length, type] : {std::pair<int64_t, Type>(1, e.b.getF32Type()),
                              {5, e.b.getI1Type()},
                              {16, e.b.getI64Type()},
                              {77, e.b.getF16Type()}}) {
    Tensor x = e.input({3, length}, type, 9);
    outputs.append({argsort(x, length % 2 == 0), cumsum(x, 0), cumsum(x, 1)});
  }
  e.check(outputs);
}

TEST(Reductions, StayAccurateWhenLong) {
  Experiment e;
  SmallVector<Tensor> sums;
  // A prime length cannot be split.
  for (const Dims &shape : {Dims{400009}, {1 << 18}, {50021, 3}, {1 << 15, 4}})
    sums.push_back(reduce(Reduction::Sum, e.input(shape, e.b.getF32Type(), 1) * 0.01 + 0.1, {0}));
  e.check(sums, 3e-7);
}

TEST(Reductions, MultiplyAndPassNaNOn) {
  Experiment e;
  Tensor x = e.input({40, 21}, e.b.getF32Type(), 2);
  Tensor rarelyNaN = select(equal(iota(e.b, x.shape()), integer(e.b, 50)), fullLike(x, NAN), x);
  SmallVector<Tensor> outputs;
  for (int64_t dim : {0, 1})
    for (Reduction kind : {Reduction::Max, Reduction::Min, Reduction::Product})
      outputs.push_back(reduce(kind, select(equal(x, x * 0), x + 1, rarelyNaN), {dim}));
  e.check(outputs);
}

} // namespace
} // namespace dtc::test
