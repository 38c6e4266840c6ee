// What the executor does alike on every device. runtime_test runs this on the CPU, and cuda_test
// on the simulated GPU. Each run is made three times, since a GPU first issues a segment directly,
// then captures it, and then replays it.
#include "formats/plan/validate.h"
#include "runtime/executor/tensors.h"
#include "test/unit/runtime/twin_plans.h"

#include <cstring>
#include <gmock/gmock.h>

namespace dtc::test {
namespace {

using testing::ElementsAre;

class OnTarget : public testing::Test {
protected:
  Executor start() {
#ifdef DTC_TESTS_GPU
    twins.retarget();
#endif
    validatePlan(plan, "plan");
    return {plan, solo, {.threads = 1, .poisonArena = true, .offloadFolder = testing::TempDir()}};
  }

  const fb::TensorT &addState(DType dtype, int64_t elements) {
    twins.addBuffer(dtype, elements);
    return *plan.state.back()->tensor;
  }

  /// A launch that does c = a[1, k] b[k, 1], plus c if it `accumulates`, on buffers still to come.
  fb::LaunchT dotProduct(int64_t k, bool accumulates) {
    auto dense = [](int64_t columns) {
      return std::make_unique<fb::MatrixLayoutT>(fb::MatrixLayoutT{{}, 0, {}, columns, 1});
    };
    fb::MatmulT matmul;
    matmul.dtype = fb::DType::F32;
    std::tie(matmul.m, matmul.n, matmul.k, matmul.addend) = std::tuple(1, 1, k, accumulates);
    std::tie(matmul.a, matmul.b, matmul.c) = std::tuple(dense(k), dense(1), dense(1));
    return twins.launchOf(std::move(matmul));
  }

  TwinPlans twins;
  fb::PlanT &plan = twins.plan;
  Commands &commands = trainOf(plan).commands;
  SoloGroup solo;
};

TEST_F(OnTarget, TwoTrainingProgramsOfDifferentShapesShareState) {
  // Each adds the sum of the squares of its batch to one total. Their inputs share their place.
  const fb::TensorT &total = addState(DType::F32, 1);
  const fb::Span sum = twins.spanOf(total), room = twins.addBuffer(DType::F32, 5);
  plan.state.pop_back();
  trainOf(plan).batch_size = 2;
  fb::ProgramT &brief = trainOf(plan), &lengthy = twins.addProgram("long", brief.kind, 5);
  for (fb::ProgramT *program : {&brief, &lengthy}) {
    twins.addTensor(program->inputs, "x", {DType::F32, {program->batch_size}}).offset =
        room.offset();
    twins.addTensor(program->outputs, "loss", {DType::F32, {}}).offset = sum.offset();
    addInvocation(add(program->commands, dotProduct(program->batch_size, /*accumulates=*/true)),
                  {room, room, sum, sum});
  }
  Executor executor = start();
  writeValues(executor, total, std::array{0.0});
  auto step = [&](const fb::ProgramT &program, float x) {
    const std::vector<float> batch(program.batch_size, x);
    executor.start(program, {}, [&](size_t, std::byte *bytes) {
      std::memcpy(bytes, batch.data(), batch.size() * sizeof(float));
    });
    return executor.finish().outputs[0][0];
  };
  double expected = 0;
  for (const int x : {1, 2, 3}) {
    EXPECT_EQ(step(brief, static_cast<float>(x)), expected += 2 * x * x);
    EXPECT_EQ(step(lengthy, static_cast<float>(x + 1)), expected += 5 * (x + 1) * (x + 1));
  }

  executor.beginTiming();
  step(lengthy, 0);
  const std::vector<TimedCommand> timed = executor.endTiming();
  ASSERT_EQ(timed.size(), 1);
  EXPECT_EQ(timed[0].command, executor.trainingCommands().at(1));
}

TEST_F(OnTarget, ACallWithStridesScansInEitherDirection) {
  // Row t + 1 becomes the factor times row t, or in reverse. A row has 16 bytes.
  const fb::TensorT &factor = addState(DType::F32, 1), &up = addState(DType::F32, 16),
                    &down = addState(DType::F32, 16);
  add(twins.addProcedure("cell", {4, 4}), dotProduct(1, /*accumulates=*/false))
      .invocations.push_back(std::make_unique<fb::InvocationT>(
          fb::InvocationT{.buffers = {{0, 4, 1}, toBuffer(twins.spanOf(factor)), {0, 4, 2}}}));
  add(addRepeat(commands, 3),
      fb::CallT{.offsets = {up.offset, up.offset + 16}, .strides = {16, 16}});
  add(addRepeat(commands, 3),
      fb::CallT{.offsets = {down.offset + 48, down.offset + 32}, .strides = {-16, -16}});
  Executor executor = start();
  for (const double f : {2, 3, 4}) {
    writeValues(executor, factor, std::array{f});
    writeValues(executor, up, std::vector(16, 1.0));
    writeValues(executor, down, std::vector(16, 1.0));
    executor.run(trainOf(plan));
    auto rowsOf = [&](const fb::TensorT &tensor) {
      const std::vector<double> all = readValues(executor, tensor);
      return std::array{all[0], all[4], all[8], all[12]};
    };
    EXPECT_THAT(rowsOf(up), ElementsAre(1, f, f * f, f * f * f));
    EXPECT_THAT(rowsOf(down), ElementsAre(f * f * f, f * f, f, 1));
  }
}

TEST_F(OnTarget, StridesMoveConditionsToo) {
  // Each iteration stores its number in its row if that row's flag is set, up to a limit.
  const fb::TensorT &flags = addState(DType::Bool, 4), &rows = addState(DType::I64, 4),
                    &limit = addState(DType::I64, 1);
  const fb::Span counter = twins.allocate(8);
  fb::IfT &branch = add(twins.addProcedure("cell", {1, 8}), fb::IfT{});
  branch.predicate = {0, 1, 1};
  add(branch.body, fb::CopyT{.source = toBuffer(counter), .target = {0, 8, 2}});
  add(addRepeat(commands, 4, counter),
      fb::CallT{.offsets = {flags.offset, rows.offset}, .strides = {1, 8}});
  commands.back()->action.AsRepeat()->limit =
      std::make_unique<fb::Buffer>(toBuffer(twins.spanOf(limit)));
  Executor executor = start();
  auto run = [&](const std::vector<double> &set, double most) {
    writeValues(executor, flags, set);
    writeValues(executor, limit, std::array{most});
    writeValues(executor, rows, std::vector(4, -1.0));
    executor.run(trainOf(plan));
    return readValues(executor, rows);
  };
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT(run({1, 0, 1, 1}, 9), ElementsAre(0, -1, 2, 3));
    EXPECT_THAT(run({0, 1, 1, 1}, 3), ElementsAre(-1, 1, 2, -1));
  }
}

TEST_F(OnTarget, StreamsNeedNotMeetBetweenIterations) {
  // The loop swaps the rows out in reverse order, and nothing waits for that until it has ended.
  const fb::TensorT &rows = addState(DType::I64, 3);
  plan.offloaded_bytes = 24;
  Commands &cell = twins.addProcedure("cell", {8, 8});
  plan.procedures[0]->slots[1] = {8, /*offloaded=*/true};
  add(cell, fb::SwapOutT{.source = {0, 8, 1}, .target = {0, 8, 2}});
  add(cell, fb::SignalT{.event = 0});
  cell[0]->stream = cell[1]->stream = fb::Stream::CopyBack;
  add(addRepeat(commands, 3),
      fb::CallT{.offsets = {rows.offset, 16}, .strides = {8, -8}, .events = {4}});
  add(commands, fb::WaitT{.event = 4});
  add(commands, fb::SwapInT{.source = {0, 24, 0}, .target = toBuffer(twins.spanOf(rows))});
  Executor executor = start();
  for (const double first : {1, 4, 7}) {
    writeValues(executor, rows, counting(3, first));
    executor.run(trainOf(plan));
    EXPECT_THAT(readValues(executor, rows), ElementsAre(first + 2, first + 1, first));
  }
}

TEST_F(OnTarget, LoopsWithoutALimitAndCallsStayInOneSegment) {
  add(twins.addProcedure("cell", {8}), fb::CopyT{.source = {0, 8, 0}, .target = {0, 8, 1}});
  auto countSegments = [&] {
    const InlinedProgram program(plan, trainOf(plan));
    return segmentsOf(program.commands(), program, /*readsEarly=*/true).size();
  };
  add(commands, fb::CallT{.offsets = {8}});
  add(addRepeat(addRepeat(commands, 4), 100'000), fb::CallT{.offsets = {8}, .strides = {8}});
  add(commands, fb::CallT{.offsets = {8}});
  // The outer loop is too long to unroll, so its iterations replay one graph.
  EXPECT_EQ(countSegments(), 3);
  commands[1] = std::move(bodyOf(*commands[1])->front());
  add(addRepeat(commands, 8), fb::CallT{.offsets = {8}});
  EXPECT_EQ(countSegments(), 1);
}

} // namespace
} // namespace dtc::test
