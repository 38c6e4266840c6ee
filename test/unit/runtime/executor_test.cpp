#include "formats/plan/validate.h"
#include "runtime/device/cpu/host.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/tensors.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/runtime/thread_ranks.h"
#include "test/unit/support/scratch.h"

#include <numeric>

namespace dtc::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

TEST(ThreadPool, RunsEachTaskOnce) {
  for (bool dedicated : {false, true})
    for (int threads : {1, 2, 5}) {
      cpu::ThreadPool pool(threads, dedicated);
      for (int round = 0; round < 2000; ++round) {
        std::vector<int> runs(round % 23);
        pool.run(round % 23, [&](int task) { ++runs[task]; });
        ASSERT_THAT(runs, Each(1));
      }
    }
}

TEST(ThreadPool, WakesItsWorkers) {
  cpu::ThreadPool pool(3, /*dedicated=*/false);
  for (int round = 0; round < 20; ++round) {
    // No task can end until all three have begun.
    std::atomic<int> begun = 0;
    pool.run(3, [&](int) {
      for (++begun; begun < 3;)
        std::this_thread::yield();
    });
    ASSERT_EQ(begun, 3);
  }
}

class OneRank : public testing::Test {
protected:
  const fb::TensorT &addState(const TensorSpec &spec) {
    return *builder.addState(std::to_string(plan.state.size()), spec).tensor;
  }
  Executor start(int threads = 1) {
    validatePlan(plan, "plan");
    return {plan, solo, {.threads = threads, .poisonArena = true}};
  }

  PlanBuilder builder;
  fb::PlanT &plan = builder.plan;
  Commands &commands = trainOf(plan).commands;
  SoloGroup solo;
};

TEST_F(OneRank, PoisonsTheArenaButNotItsLiterals) {
  const fb::TensorT &unset = addState({DType::F32, {3}}), &literal = addState({DType::U8, {2}});
  plan.literals.push_back(std::make_unique<fb::LiteralT>(fb::LiteralT{{}, literal.offset, {4, 5}}));
  const Executor executor = start();
  EXPECT_THAT(readValues(executor, unset), Each(IsNan()));
  EXPECT_THAT(readValues(executor, literal), ElementsAre(4, 5));
}

TEST_F(OneRank, StoresScalarsAndHyperparameters) {
  builder.addHyperparameter("optimizer.lr", 0.5);
  const fb::TensorT &counters = addState({DType::I64, {5}}), &rate = addState({DType::F64, {}});
  const int64_t first = builder.addScalar("seed").offset();
  for (const char *name : {"step", "total_steps", "steps_per_epoch", "rows"})
    builder.addScalar(name);
  add(commands, copyOf({first, 40}, builder.spanOf(counters)));
  add(commands, copyOf(builder.addScalar("optimizer.lr"), builder.spanOf(rate)));
  Executor executor = start();
  executor.run(trainOf(plan), {9, 8, 7, 6, 5});
  EXPECT_THAT(readValues(executor, counters), ElementsAre(9, 8, 7, 6, 5));
  EXPECT_THAT(readValues(executor, rate), ElementsAre(0.5));
  executor.setHyperparameter("optimizer.lr", 0.25);
  executor.run(trainOf(plan));
  EXPECT_THAT(readValues(executor, rate), ElementsAre(0.25));
}

TEST_F(OneRank, RepeatsAndBranches) {
  const fb::TensorT &total = addState({DType::I64, {}}), &predicate = addState({DType::Bool, {}});
  const fb::Span counter = builder.allocate(8);
  fb::IfT &branch = add(commands, fb::IfT{});
  branch.predicate = toBuffer(builder.spanOf(predicate));
  Commands &loop = addRepeat(branch.body, 5, counter);
  addInvocation(add(loop, builder.launchOf("accumulate", 1)), {counter, builder.spanOf(total)}, 1);
  Executor executor = start();
  for (double taken : {0, 1}) {
    writeValues(executor, total, std::array{100.0});
    writeValues(executor, predicate, std::array{taken});
    executor.run(trainOf(plan));
    EXPECT_THAT(readValues(executor, total), ElementsAre(100 + taken * (1 + 2 + 3 + 4)));
  }
}

TEST_F(OneRank, CutsInvocationsAtGrainsAndDoesEachItemOnce) {
  constexpr int64_t kGrain = 8;
  fb::LaunchT &launch = add(commands, builder.launchOf("markRange", kGrain));
  for (int64_t extent : {3, 0, 1001, 8, 70})
    addInvocation(launch, {builder.spanOf(addState({DType::I64, {extent}}))}, extent);
  Executor executor = start(/*threads=*/3);
  executor.device().fill({0, plan.arena_bytes}, std::byte{0});
  executor.run(trainOf(plan));
  for (const auto &state : plan.state) {
    const std::vector<double> marks = readValues(executor, *state->tensor);
    for (int64_t i = 0; i < std::ssize(marks); ++i)
      ASSERT_TRUE((i > 0 && marks[i] == marks[i - 1]) || (i % kGrain == 0 && marks[i] == i + 1))
          << i;
  }
  EXPECT_GT(readValues(executor, *plan.state[2]->tensor).back(), 1);
}

TEST_F(OneRank, FlushesDenormalsInKernelsOnly) {
  const fb::TensorT &values = addState({DType::F32, {4096}});
  addInvocation(add(commands, builder.launchOf("square", 1)), {builder.spanOf(values)}, 4096);
  Executor executor = start(/*threads=*/2);
  writeValues(executor, values, std::vector(4096, 1e-20));
  executor.run(trainOf(plan));
  EXPECT_THAT(readValues(executor, values), Each(0));
  const volatile float tiny = 1e-20F;
  EXPECT_GT(tiny * tiny, 0);
}

TEST_F(OneRank, DecodesAFailedCheck) {
  const fb::TensorT &status = addState({DType::I64, {}});
  trainOf(plan).checks.push_back(
      std::make_unique<fb::CheckT>(fb::CheckT{{}, status.offset, "label {} is out of range"}));
  Executor executor = start();
  auto failure = [&](int64_t value) {
    writeWhole(executor, status, std::as_bytes(std::span(&value, 1)));
    return executor.failedCheck(trainOf(plan)).value_or(FailedCheck{});
  };
  EXPECT_EQ(failure(INT64_MAX).check, nullptr);
  const FailedCheck failed = failure(int64_t{6} << 32 | static_cast<uint32_t>(-3));
  EXPECT_EQ(failed.row, 6);
  EXPECT_EQ(failed.cause, "label -3 is out of range");
}

TEST_F(OneRank, RefusesWhatItCannotRun) {
  builder.launchOf("absent", 1);
  EXPECT_THAT([&] { start(); }, refuses("plan: kernel 'absent'"));
  // No processor has both.
  plan.target->features = {"+sse3", "xop", "avx512f"};
  EXPECT_THAT([&] { start(); }, refuses("this processor lacks"));
  plan.mesh[0]->size = 2;
  EXPECT_THAT([&] { start(); }, refuses("for 2 ranks", "started 1"));
}

TEST(Host, AgreesWithTheCompilersViewOfTheProcessor) {
  EXPECT_EQ(cpu::missingFeatures({"avx2"}).empty(), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(cpu::missingFeatures({"+fma"}).empty(), __builtin_cpu_supports("fma") != 0);
  EXPECT_EQ(cpu::missingFeatures({"avx512vl"}).empty(), __builtin_cpu_supports("avx512vl") != 0);
}

TEST(Executor, ScattersAndGathersWholeTensors) {
  PlanBuilder builder({3, 2});
  const fb::TensorT &tensor =
      *builder.addState("w", {DType::F32, {4, 10}}, {split(0, 0, 4), split(1, 1, 5, 1)}).tensor;
  const fb::TensorT &place = *builder.addState("place", {DType::I64, {2}}, {split(1, 0, 2)}).tensor;
  add(trainOf(builder.plan).commands,
      copyOf(builder.addScalar("rank.tensor"), builder.spanOf(place)));
  runOnThreadRanks(6, [&](Group &group) {
    Executor executor(builder.plan, group, {.poisonArena = true});
    writeValues(executor, tensor, counting(40));
    executor.run(trainOf(builder.plan));
    EXPECT_EQ(readValues(executor, tensor), counting(40));
    EXPECT_THAT(readValues(executor, place), ElementsAre(0, 1));
  });
}

} // namespace
} // namespace dtc::test
