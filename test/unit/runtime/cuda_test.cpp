// The CUDA device on one rank, with the simulator in LD_LIBRARY_PATH.
#include "runtime/executor/tensors.h"
#include "test/unit/runtime/twin_plans.h"
#include "test/unit/support/scratch.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace dtc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Cuda : public testing::Test {
protected:
  testing::AssertionResult agreesWithTheCpu() {
    const auto expected = twins.run(solo);
    twins.retarget();
    return testing::AssertionResult(twins.run(solo) == expected);
  }

  template <typename Action>
  void addOn(fb::Stream stream, Commands &commands, Action action) {
    add(commands, std::move(action));
    commands.back()->stream = stream;
  }

  /// Sets the layout of a batch of matrices, whose dimensions nest in any order and may have gaps.
  /// Returns its buffer.
  fb::Span addOperand(std::unique_ptr<fb::MatrixLayoutT> &layout, std::vector<int64_t> shape,
                      bool mayRepeat) {
    const size_t rank = shape.size();
    std::vector<size_t> order(rank);
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0)
      std::swap(order[0], order[1]);
    if (random() % 2 == 0)
      std::shuffle(order.begin() + 1, order.end(), random);
    std::vector<int64_t> strides(rank);
    int64_t pitch = 1;
    for (size_t dim : order) {
      if (mayRepeat && dim + 2 < rank && random() % 4 == 0)
        continue;
      strides[dim] = pitch;
      pitch = pitch * shape[dim] + (random() % 4 == 0 ? 1 : 0);
    }
    const auto offset = static_cast<int64_t>(random() % 5);
    layout = std::make_unique<fb::MatrixLayoutT>(fb::MatrixLayoutT{
        {}, offset, {strides.begin(), strides.end() - 2}, strides[rank - 2], strides[rank - 1]});
    return twins.addBuffer(DType::F32, offset + pitch);
  }

  void addProduct(const std::vector<int64_t> &batch, int64_t m, int64_t n, int64_t k) {
    auto shape = [&](int64_t rows, int64_t columns) {
      std::vector<int64_t> sizes = batch;
      sizes.insert(sizes.end(), {rows, columns});
      return sizes;
    };
    fb::MatmulT matmul;
    matmul.dtype = fb::DType::F32;
    std::tie(matmul.batch, matmul.m, matmul.n, matmul.k) = std::tuple(batch, m, n, k);
    const std::vector buffers = {addOperand(matmul.a, shape(m, k), /*mayRepeat=*/true),
                                 addOperand(matmul.b, shape(k, n), /*mayRepeat=*/true),
                                 addOperand(matmul.c, shape(m, n), /*mayRepeat=*/false)};
    addInvocation(add(commands, twins.launchOf(std::move(matmul))), buffers);
  }

  /// Of row-major matrices: the buffers are the state, in the order of the invocation.
  fb::MatmulT &addDenseProduct(DType dtype, int64_t m, int64_t n, int64_t k, bool bias) {
    auto dense = [](int64_t columns) {
      return std::make_unique<fb::MatrixLayoutT>(fb::MatrixLayoutT{{}, 0, {}, columns, 1});
    };
    fb::MatmulT matmul;
    matmul.dtype = toPlanType(dtype);
    std::tie(matmul.m, matmul.n, matmul.k, matmul.bias) = std::tuple(m, n, k, bias);
    std::tie(matmul.a, matmul.b, matmul.c) = std::tuple(dense(k), dense(n), dense(n));
    std::vector buffers = {twins.addBuffer(dtype, m * k), twins.addBuffer(dtype, k * n)};
    if (bias)
      buffers.push_back(twins.addBuffer(dtype, n));
    buffers.push_back(twins.addBuffer(dtype, m * n));
    addInvocation(add(commands, twins.launchOf(std::move(matmul))), buffers);
    return *twins.plan.kernels.back()->body.AsMatmul();
  }

  /// Of x[1, 1, 1, 3] with w[1, 1, 1, 2], giving y[1, 1, 1, 2].
  fb::ConvolutionT &addConvolution(fb::ConvolutionKind kind, DType dtype) {
    const fb::Span x = twins.addBuffer(dtype, 3), w = twins.addBuffer(dtype, 2),
                   y = twins.addBuffer(dtype, 2);
    const std::array<std::vector<fb::Span>, 3> buffers = {{{x, w, y}, {y, w, x}, {x, y, w}}};
    addInvocation(add(commands, twins.launchOf("convolution", 1)),
                  buffers.at(static_cast<size_t>(kind)));
    fb::KernelBodyUnion &body = twins.plan.kernels.back()->body;
    body.Set(fb::ConvolutionT{{},
                              kind,
                              toPlanType(dtype),
                              {1, 1, 1, 3},
                              {1, 1, 1, 2},
                              {1, 1, 1, 2},
                              {1, 1},
                              {0, 0},
                              {1, 1},
                              1});
    return *body.AsConvolution();
  }

  TwinPlans twins;
  Commands &commands = trainOf(twins.plan).commands;
  SoloGroup solo;
  std::mt19937 random{0}; // NOLINT(bugprone-random-generator-seed): a test must repeat.
};

constexpr std::array kFloats = {DType::F16, DType::BF16, DType::F32, DType::F64};

TEST_F(Cuda, MultipliesOnAnyLayoutAndLeavesTheGapsAlone) {
  constexpr std::array<int64_t, 6> kSizes = {1, 1, 2, 4, 5, 8};
  auto size = [&] { return kSizes[random() % kSizes.size()]; };
  for (int i = 0; i < 300; ++i) {
    std::vector<int64_t> batch(i % 4);
    std::ranges::generate(batch, [&] { return 1 + random() % 3; });
    const int64_t m = size(), n = size(), k = size();
    addProduct(batch, m, n, k);
  }
  EXPECT_TRUE(agreesWithTheCpu());
}

TEST_F(Cuda, CutsALongBatchIntoPieces) {
  addProduct({70'001}, 1, 2, 1);
  EXPECT_TRUE(agreesWithTheCpu());
}

TEST_F(Cuda, AddsABiasInEveryFloatType) {
  constexpr std::array<std::array<int64_t, 3>, 4> kSizes = {
      {{3, 5, 4}, {1, 5, 4}, {3, 1, 4}, {3, 5, 1}}};
  for (DType dtype : kFloats)
    for (const auto [m, n, k] : kSizes)
      addDenseProduct(dtype, m, n, k, /*bias=*/true);
  twins.retarget();
  const auto state = twins.run(solo);
  for (size_t first = 0; first < state.size(); first += 4) {
    const auto [m, n, k] = kSizes[first / 4 % kSizes.size()];
    for (int64_t i = 0; i < m * n; ++i) {
      double sum = state[first + 2][i % n];
      for (int64_t l = 0; l < k; ++l)
        sum += state[first][i / n * k + l] * state[first + 1][l * n + i % n];
      ASSERT_EQ(state[first + 3][i], sum) << first;
    }
  }
}

TEST_F(Cuda, ConvolvesInEveryFloatType) {
  using Kind = fb::ConvolutionKind;
  constexpr std::array kKinds = {Kind::Forward, Kind::InputGradient, Kind::WeightGradient};
  for (DType dtype : kFloats)
    for (Kind kind : kKinds)
      addConvolution(kind, dtype);
  twins.retarget();
  const auto state = twins.run(solo);
  for (size_t first = 0; first < state.size(); first += 3) {
    const auto &x = state[first], &w = state[first + 1], &y = state[first + 2];
    const Kind kind = kKinds[first / 3 % 3];
    if (kind == Kind::Forward)
      EXPECT_EQ(y, (std::vector{x[0] * w[0] + x[1] * w[1], x[1] * w[0] + x[2] * w[1]}));
    else if (kind == Kind::InputGradient)
      EXPECT_EQ(x, (std::vector{y[0] * w[0], y[0] * w[1] + y[1] * w[0], y[1] * w[1]}));
    else
      EXPECT_EQ(w, (std::vector{x[0] * y[0] + x[1] * y[1], x[1] * y[0] + x[2] * y[1]}));
  }
}

TEST_F(Cuda, RoundsToTf32OnlyOnRequest) {
  bool &productMay = addDenseProduct(DType::F32, 1, 1, 1, /*bias=*/false).tf32;
  bool &convolutionMay = addConvolution(fb::ConvolutionKind::Forward, DType::F32).tf32;
  twins.retarget();
  // TF32 has ten bits after the point.
  constexpr double kFine = 1 + 0x1p-16;
  const std::vector<std::vector<double>> values = {{kFine}, {1}, {0}, {kFine, 0, 0}, {1, 0}};
  for (bool tf32 : {false, true}) {
    productMay = convolutionMay = tf32;
    Executor executor(twins.plan, solo);
    for (size_t i = 0; i < values.size(); ++i)
      writeValues(executor, *twins.plan.state[i]->tensor, values[i]);
    executor.run(trainOf(twins.plan));
    for (size_t result : {2, 5})
      EXPECT_EQ(readValues(executor, *twins.plan.state[result]->tensor)[0], tf32 ? 1 : kFine);
  }
}

TEST_F(Cuda, CopiesBetweenRangesThatOverlap) {
  for (int64_t shift : {-24, -8, 0, 8, 24, 64}) {
    const int64_t middle = twins.addBuffer(DType::I32, 64).offset() + 64;
    add(commands, copyOf({middle, 60}, {middle + shift, 60}));
  }
  EXPECT_TRUE(agreesWithTheCpu());
}

TEST_F(Cuda, OrdersStreamsByEventsAndAcrossControlFlow) {
  using Stream = fb::Stream;
  const fb::Span counter = twins.allocate(8), predicate = twins.addBuffer(DType::Bool, 1);
  // A chain of copies, each on another stream than the one before, that starts at a scalar.
  fb::Span last = twins.addScalar("step");
  Stream previous = Stream::Compute;
  int events = 0;
  auto pass = [&](Commands &list, Stream stream) {
    addOn(previous, list, fb::SignalT{{}, events});
    addOn(stream, list, fb::WaitT{{}, events++});
    const fb::Span next = twins.addBuffer(DType::I64, 1);
    addOn(stream, list, copyOf(std::exchange(last, next), next));
    previous = stream;
  };
  for (Stream stream : {Stream::Copy, Stream::Communication, Stream::Compute, Stream::Copy})
    pass(commands, stream);
  addOn(previous, commands, fb::SignalT{{}, events});

  // The loop keeps its last three counts, and waits for an event from before it.
  Commands &loop = addRepeat(commands, 5, counter);
  addOn(Stream::Communication, loop, fb::WaitT{{}, events++});
  pass(loop, Stream::Communication);
  const int64_t counts = twins.addBuffer(DType::I64, 3).offset();
  add(loop, copyOf({counts, 16}, {counts + 8, 16}));
  add(loop, copyOf(counter, {counts, 8}));

  fb::IfT &branch = add(commands, fb::IfT{});
  branch.predicate = toBuffer(predicate);
  pass(branch.body, Stream::Copy);
  pass(commands, Stream::Communication);
  EXPECT_TRUE(agreesWithTheCpu());
}

TEST_F(Cuda, KeepsTheInputsAndResultsOfRunsApart) {
  fb::ProgramT &train = trainOf(twins.plan);
  add(commands, copyOf(twins.spanOf(twins.addTensor(train.inputs, "x", {DType::F64, {1}})),
                       twins.spanOf(twins.addTensor(train.outputs, "y", {DType::F64, {}}))));
  twins.retarget();
  Executor executor(twins.plan, solo);
  auto start = [&](double x) {
    executor.start(train, {}, [&](size_t, std::byte *bytes) { std::memcpy(bytes, &x, sizeof x); });
  };
  start(0);
  for (int run = 0; run < 20; ++run) {
    start(run + 1);
    EXPECT_EQ(executor.finish().outputs[0][0], run);
  }
}

TEST_F(Cuda, ShowsTheCompilersLogForBadPtx) {
  addInvocation(add(commands, twins.launchOf("broken", 1)), {twins.addBuffer(DType::F32, 1)}, 1);
  *twins.plan.kernels[0]->body.AsGenerated() = {{}, "broken", 1, 32, 0, 1, 1};
  twins.retarget();
  const std::string_view ptx = ".version 8.0\n.target sm_80\n.address_size 64\n"
                               ".visible .entry broken()\n{\nfrobnicate;\n}\n";
  twins.plan.target->code.assign(ptx.begin(), ptx.end());
  EXPECT_THAT([&] { twins.run(solo); },
              ThrowsMessage<RunError>(AllOf(HasSubstr("cannot compile"), HasSubstr("frobnicate"))));
}

TEST_F(Cuda, RefusesWhatItCannotRun) {
  fb::MatmulT &matmul = addDenseProduct(DType::I32, 2, 2, 2, /*bias=*/false);
  twins.retarget();
  auto run = [&] { twins.run(solo); };
  EXPECT_THAT(run, refuses("plan: kernel 'matmul'", "no matrices of i32"));
  matmul.k = 0;
  EXPECT_THAT(run, refuses("is empty"));
  commands[0]->stream = fb::Stream::Copy;
  EXPECT_THAT(run, refuses("only the Compute stream"));
  twins.addScalar("step");
  EXPECT_THAT(run, refuses("plan: staging"));
  twins.plan.target->architecture = "gfx90a";
  EXPECT_THAT(run, refuses("'gfx90a' is no GPU's architecture"));
}

} // namespace
} // namespace dtc::test
