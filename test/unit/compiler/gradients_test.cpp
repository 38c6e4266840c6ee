// Every gradient rule, and autodiff as a whole, against finite differences in f64.
#include "dialects/graph/functions.h"
#include "dialects/graph/scan_builder.h"
#include "test/unit/compiler/random_step.h"

using namespace mlir;

namespace dtc::test {
namespace {

using namespace graph;

/// Compares the outputs named after parameters with the slope of "loss" along each of their
/// elements.
void expectRightGradients(ModuleOp module, const Interpreter::Arrays &parameters,
                          const Interpreter::Arrays &inputs = {}) {
  constexpr double kStep = 1e-6;
  lowerThrough(module, {}, "autodiff");
  auto outputsAt = [&](const Interpreter::Arrays &point) {
    Interpreter interpreter(module);
    for (const auto &[name, array] : point)
      interpreter.state.at(name) = array;
    return interpreter.run("train", inputs, {{"seed", {}}, {"step", {}}}).outputs;
  };
  Interpreter::Arrays slopes = parameters;
  for (auto &[name, slope] : slopes) {
    for (size_t i = 0; i < slope.elements.size(); ++i) {
      auto lossAfter = [&](double shift) {
        Interpreter::Arrays point = parameters;
        point.at(name).elements[i].real += shift;
        return outputsAt(point).at("loss").elements[0].real;
      };
      slope.elements[i].real = (lossAfter(kStep) - lossAfter(-kStep)) / (2 * kStep);
    }
  }
  EXPECT_TRUE(areClose(outputsAt(parameters), slopes, 1e-7));
}

using Operands = ArrayRef<Tensor>;

/// Checks the gradients of a random weighting of what `build` makes of parameters of these shapes.
void check(ArrayRef<Dims> shapes, function_ref<Tensor(Operands)> build, double least = -2) {
  Random random(1);
  Step step(/*batchSize=*/1);
  SmallVector<Tensor> operands;
  Interpreter::Arrays values;
  for (const Dims &shape : shapes) {
    std::string name = "w" + std::to_string(operands.size());
    operands.push_back(step.state(name, Role::Parameter, shape));
    values.emplace(name, random.array(operands.back().type(), least, 2));
  }
  Builder &b = step.train;
  Tensor y = build(operands);
  Tensor weights = literal(b, random.array(y.type()).toLiteral());
  Tensor loss = reduce(Reduction::Sum, y * weights, range(0, y.rank()));
  OutputOp::create(b, "loss", loss.value());
  for (Tensor operand : operands)
    OutputOp::create(b, operand.value().getDefiningOp<ReadOp>().getState(),
                     GradientOp::create(b, TypeRange(operand.type()), loss.value(), operand.value())
                         .getResult(0));
  expectRightGradients(*step.module, values);
}

TEST(Gradients, OfEveryFunction) {
  for (const FunctionInfo &info : allFunctions()) {
    if (!info.vjp || info.function == Function::Select || info.function == Function::Cast)
      continue;
    SCOPED_TRACE(stringifyFunction(info.function).str());
    bool takesNegatives = std::isfinite(info.onReals(-1.5, -1.5));
    check(
        SmallVector<Dims>(info.arity, {12}), [&](Operands x) { return map(info.function, x); },
        takesNegatives ? -2 : 0.2);
  }
}

TEST(Gradients, OfSelectAndCast) {
  check({{9}, {9}}, [](Operands x) { return select(x[0] > 0, x[0], x[1]); });
  check({{4}}, [](Operands x) { return convert(x[0], x[0].builder().getF64Type()); });
}

TEST(Gradients, OfViews) {
  check({{2, 4}}, [](Operands x) { return broadcast(x[0], {2, 3, 4}, {0, 2}); });
  check({{2, 6}}, [](Operands x) { return reshape(x[0], {3, 4}); });
  check({{2, 3, 4}}, [](Operands x) { return transpose(x[0], {1, 2, 0}); });
  check({{5, 6}}, [](Operands x) { return slice(x[0], {4, 1}, {-2, 2}, {2, 3}); });
}

TEST(Gradients, OfPadAndConcat) {
  check({{2, 3}}, [](Operands x) { return pad(x[0], {1, 0}, {1, 2}, {4, 6}); });
  check({{2, 3}, {2, 1}}, [](Operands x) { return concat({x[0], x[1], x[0]}, 1); });
}

TEST(Gradients, OfSlicesThatTileOverlapOrLeaveGaps) {
  for (Dims starts : {Dims{0, 2, 4, 6}, {5, 1}, {0, 1, 4}, {3, 3}})
    check({{2, 8}}, [&](Operands x) {
      SmallVector<Tensor> parts = {reshape(sliceAlong(x[0], 0, 1, 1), {4, 2})};
      for (int64_t start : starts)
        parts.push_back(sliceAlong(x[0], 1, start, 2));
      return concat(parts, 0);
    });
}

TEST(Gradients, OfReductions) {
  for (Reduction kind : {Reduction::Sum, Reduction::Max, Reduction::Min, Reduction::Product})
    check({{2, 3, 2}}, [&](Operands x) { return reduce(kind, x[0], {0, 2}); });
  // One zero and two zeros among the factors.
  for (int64_t zeros : {1, 2})
    check({{3}}, [&](Operands x) {
      Tensor zero = x[0] - literal(x[0].builder(), Random(1).array(x[0].type(), -2, 2).toLiteral());
      return reduce(Reduction::Product, concat({sliceAlong(zero, 0, 0, zeros), x[0]}, 0), {0});
    });
}

TEST(Gradients, OfProducts) {
  check({{2, 3}, {3, 4}}, [](Operands x) { return matmul(x[0], x[1]); });
  check({{3}, {2}}, [](Operands x) { return dot(x[0], x[1], {}, {}, {}, {}); });
  check({{3, 2, 2, 4}, {4, 2, 3, 2}},
        [](Operands x) { return dot(x[0], x[1], {1}, {3}, {3, 0}, {0, 2}); });
}

TEST(Gradients, OfConvolutions) {
  Convolution how{.strides = {2, 1}, .padding = {1, 0}, .dilations = {1, 2}, .groups = 2};
  check({{2, 4, 4, 4}, {2, 2, 3, 2}}, [&](Operands x) { return convolve(x[0], x[1], how); });
  check({{2, 2, 2, 2}, {2, 2, 3, 2}},
        [&](Operands x) { return convolveTransposed(x[0], x[1], how, {4, 4}); });
}

TEST(Gradients, OfRunningSums) {
  check({{2, 5, 2}}, [](Operands x) { return cumsum(x[0], 1); });
}

TEST(Gradients, OfLookups) {
  for (int64_t batchDims : {0, 1}) {
    auto indices = [](Tensor like) {
      Builder &b = like.builder();
      return literal(b, Random(2).array(RankedTensorType::get({2, 3}, b.getI64Type())).toLiteral());
    };
    check({{2, 5, 2}}, [&](Operands x) { return gather(x[0], indices(x[0]), batchDims); });
    check({{2, 3, 2}}, [&](Operands x) { return scatter(x[0], indices(x[0]), batchDims, 5); });
  }
}

/// Every state of `h = cell(h, x)`, each plus the last one.
Tensor statesOf(Tensor first, Tensor xs, bool reverse, function_ref<Tensor(Tensor, Tensor)> cell) {
  ScanBuilder scan(xs.builder(), xs.shape().front(), reverse);
  const Tensor h = xs.wrap(scan.carry(first)), next = cell(h, xs.wrap(scan.slice(xs)));
  scan.setNext(0, next);
  scan.addStack(next);
  ScanOp op = scan.finish();
  return xs.wrap(op.getResult(1)) + xs.wrap(op.getResult(0));
}

TEST(Gradients, OfScans) {
  auto squashed = [](Tensor x) { return map(Function::Tanh, {x}); };
  for (bool reverse : {false, true}) {
    for (int64_t steps : {1, 4})
      check({{2, 3}, {steps, 2, 3}, {3, 3}, {3}}, [&](Operands x) {
        return statesOf(x[0], x[1], reverse, [&](Tensor h, Tensor now) {
          return squashed(matmul(h, x[2]) + matmul(now * x[3], x[2])) * x[3];
        });
      });
    // A convolutional cell, and one with a weight for each step.
    check({{2, 2, 3}, {3, 2, 2, 3}, {2, 2, 3}}, [&](Operands x) {
      const Convolution how{{1}, {1}, {1}};
      return statesOf(x[0], x[1], reverse, [&](Tensor h, Tensor now) {
        return squashed(convolve(h, x[2], how) - convolve(now, x[2], how));
      });
    });
    check({{2, 3}, {4, 3, 3}}, [&](Operands x) {
      return statesOf(x[0], x[1], reverse,
                      [&](Tensor h, Tensor weight) { return squashed(matmul(h, weight)); });
    });
    // A scan in a scan.
    check({{2}, {3, 2, 2}, {2, 2}}, [&](Operands x) {
      return statesOf(x[0], x[1], reverse, [&](Tensor outer, Tensor part) {
        const Tensor states = statesOf(outer, part, /*reverse=*/false, [&](Tensor h, Tensor now) {
          return squashed(matmul(h, x[2]) + now * outer);
        });
        return mean(states, {0});
      });
    });
  }
}

TEST(Gradients, OfGradients) {
  check({{4}}, [](Operands x) {
    Tensor sum = reduce(Reduction::Sum, map(Function::Tanh, x) * x[0], {0});
    auto first =
        GradientOp::create(x[0].builder(), TypeRange(x[0].type()), sum.value(), x[0].value());
    return x[0].wrap(first.getResult(0));
  });
}

class RandomModel : public testing::TestWithParam<uint64_t> {};

TEST_P(RandomModel, HasRightGradients) {
  RandomStep step(GetParam());
  Random random(GetParam());
  GradientOp gradients = *ProgramOp::find(*step.module, "train").getOps<GradientOp>().begin();
  auto b = Builder::atBlockEnd(originOf(gradients), gradients->getBlock());
  Interpreter::Arrays parameters;
  for (auto [source, gradient] : llvm::zip_equal(gradients.getSources(), gradients.getResults())) {
    StringRef name = source.getDefiningOp<ReadOp>().getState();
    OutputOp::create(b, name, gradient);
    parameters.emplace(name, random.array(typeOf(source)));
  }
  expectRightGradients(*step.module, parameters, step.inputs);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomModel, testing::Range<uint64_t>(0, 12));

} // namespace
} // namespace dtc::test
