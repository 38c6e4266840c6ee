// Every elementwise function, on every type that it takes, against its reference.
#include "dialects/graph/functions.h"
#include "test/unit/kernel/experiment.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace dtc::test {

using namespace graph;

namespace {

using Reals = std::numeric_limits<double>;

/// Edge cases, then numbers of both signs and many sizes. None is subnormal in f32.
std::vector<Number> samplesOf(Type type) {
  std::vector<Number> samples;
  if (!isa<FloatType>(type)) {
    unsigned width = type.getIntOrFloatBitWidth();
    for (int64_t value : {llvm::minIntN(width), llvm::maxIntN(width)})
      samples.push_back(Number::ofInteger(value));
    for (int64_t value : {0, 1, -1, 2, -2, 3, 7, -7, 63, 64, 100, -100})
      samples.push_back(Number::ofInteger(value));
    return samples;
  }
  samples.push_back(Number::ofReal(Reals::quiet_NaN()));
  for (double sign : {1, -1}) {
    for (double value : {0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 127.5, 128.0, 65520.0, 0x1p31, 0x1p63,
                         1e-12, 3e-7, 1e7, Reals::infinity()})
      samples.push_back(Number::ofReal(sign * value));
    for (int i = 0; i < 40; ++i)
      samples.push_back(Number::ofReal(sign * 2e-3 * std::pow(1.31, i)));
  }
  return samples;
}

/// Two tensors that hold every pair of samples.
std::array<Tensor, 2> pairsOf(Experiment &experiment, Type type) {
  std::vector<Number> samples = samplesOf(type);
  auto tensorType = RankedTensorType::get(std::ssize(samples) * std::ssize(samples), type);
  Array first(tensorType), second(tensorType);
  for (size_t i = 0; i < first.elements.size(); ++i) {
    first.elements[i] = samples[i % samples.size()];
    second.elements[i] = samples[i / samples.size()];
  }
  return {experiment.input(first), experiment.input(second)};
}

SmallVector<Type> allTypes(Builder &b) {
  return {b.getI1Type(),  b.getI8Type(),   b.getI16Type(), b.getI32Type(), b.getI64Type(),
          b.getF16Type(), b.getBF16Type(), b.getF32Type(), b.getF64Type()};
}

/// In units of the type's epsilon. Arithmetic is exact.
double allowedError(Function function) {
  using enum Function;
  return llvm::is_contained(
             {Pow, Atan2, Exp, Expm1, Log, Log1p, Rsqrt, Tanh, Logistic, Erf, Sin, Cos}, function)
             ? 4
             : 0;
}

class Functions : public testing::TestWithParam<const char *> {};

TEST_P(Functions, MatchTheirReference) {
  Experiment experiment;
  SmallVector<Tensor> outputs;
  for (Type type : allTypes(experiment.b)) {
    auto [x, y] = pairsOf(experiment, type);
    for (const FunctionInfo &info : allFunctions())
      if (info.signature == Signature::Cast)
        for (Type other : allTypes(experiment.b))
          outputs.push_back(convert(x, other));
      else if (info.signature == Signature::Select)
        outputs.push_back(select(x < y, x, y));
      else if (accepts(info.signature, type))
        outputs.push_back(map(info.function, ArrayRef<Tensor>({x, y}).take_front(info.arity)));
  }

  std::vector<Array> results = experiment.run(outputs, GetParam());
  for (auto [output, result] : llvm::zip_equal(outputs, results)) {
    auto op = output.value().getDefiningOp<MapOp>();
    if (!op)
      continue;
    auto real = dyn_cast<FloatType>(output.elementType());
    double tolerance =
        real ? std::ldexp(allowedError(op.getFunction()), 1 - int(real.getFPMantissaWidth())) : 0;
    for (auto [i, got, want] :
         llvm::enumerate(result.elements, experiment.expected(output).elements)) {
      // Kernels run with subnormal numbers flushed to zero.
      double slack = tolerance * std::abs(want.real) + (tolerance > 0 ? 0x1p-126 : 0);
      if (got == want || (std::isnan(got.real) && std::isnan(want.real)) ||
          (real && std::isfinite(want.real) && std::abs(got.real - want.real) <= slack))
        continue;
      auto show = [&](Number n) { return fmt::format("{}|{}", n.real, n.integer); };
      ADD_FAILURE() << fmt::format(
          "{}({}, {}) from {} to {} is {}, not {}", stringifyFunction(op.getFunction()).str(),
          show(experiment.expected(op.getInputs().front()).elements[i]),
          show(experiment.expected(op.getInputs().back()).elements[i]),
          output.wrap(op.getInputs().back()).str(), output.str(), show(got), show(want));
      break;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Functions, testing::Values(testedTarget()));
INSTANTIATE_TEST_SUITE_P(OnTheOldestProcessor, Functions, testing::Values("cpu:x86-64"));

} // namespace
} // namespace dtc::test
