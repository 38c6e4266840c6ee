// Random steps give the same numbers under every layout, interpreted and compiled.
#include "formats/plan/programs.h"
#include "formats/plan/validate.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/tensors.h"
#include "test/unit/compiler/random_step.h"
#include "test/unit/runtime/thread_ranks.h"

namespace dtc::test {
namespace {

using namespace graph;

/// On one device, with nothing recomputed.
Interpreter::Arrays reference(uint64_t seed, RandomStep::Form form = RandomStep::Mixed) {
  RandomStep step(seed, form);
  lowerThrough(*step.module, {}, "autodiff");
  return interpretTwoSteps(*step.module, step.inputs);
}

/// Like interpretTwoSteps, as rank 0 sees it.
Interpreter::Arrays executeTwoSteps(const fb::PlanT &plan, const Interpreter::Arrays &inputs) {
  Interpreter::Arrays results;
  auto runRank = [&](Group &ranks) {
    Executor executor(plan, ranks,
                      {.threads = 2, .poisonArena = true, .offloadFolder = testing::TempDir()});
    executor.run(*findProgram(plan, fb::ProgramKind::Init));
    for (int64_t step : {1, 2}) {
      for (const auto &input : trainingProgram(plan).inputs) {
        std::vector<double> values;
        for (Number element : inputs.at(input->name).elements)
          values.push_back(element.real + static_cast<double>(element.integer));
        values.resize(dtc::specOf(*input).elements());
        writeValues(executor, *input, values);
      }
      executor.run(trainingProgram(plan), {.step = step});
    }
    auto fetch = [&](const fb::TensorT &tensor) {
      std::vector<double> values = readValues(executor, tensor);
      if (ranks.rank() != 0)
        return;
      Array array(tensorTypeOf(&context(), dtc::specOf(tensor)));
      llvm::transform(values, array.elements.begin(), Number::ofReal);
      results.emplace(tensor.name, array);
    };
    for (const auto &output : trainingProgram(plan).outputs)
      fetch(*output);
    for (const auto &state : plan.state)
      fetch(*state->tensor);
  };
  runOnThreadRanks(Mesh::of(plan).ranks(), runRank);
  return results;
}

class Partitioned : public testing::TestWithParam<uint64_t> {};

TEST_P(Partitioned, EqualsOneDevice) {
  RandomStep step(GetParam());
  lowerThrough(*step.module, randomLayout(GetParam()), "control");
  EXPECT_TRUE(areClose(interpretTwoSteps(*step.module, step.inputs), reference(GetParam()), 1e-10));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Partitioned, testing::Range<uint64_t>(0, 300));

class MixedPrecision : public testing::TestWithParam<uint64_t> {};

// The interpreter rounds nothing, so what is left of mixed precision must be the same mathematics.
TEST_P(MixedPrecision, ChangesOnlyTheRounding) {
  RandomStep step(GetParam());
  CompileOptions options = randomLayout(GetParam());
  options.precision = "bf16";
  lowerThrough(*step.module, options, "control");
  EXPECT_TRUE(areClose(interpretTwoSteps(*step.module, step.inputs), reference(GetParam()), 1e-10));
}

INSTANTIATE_TEST_SUITE_P(Seeds, MixedPrecision, testing::Range<uint64_t>(2000, 2100));

class Compiled : public testing::TestWithParam<uint64_t> {};

TEST_P(Compiled, EqualsTheInterpreter) {
  RandomStep step(GetParam());
  CompileOptions options = randomLayout(GetParam());
  // Ranks are threads here, but each GPU needs a process.
  if (const char *target = std::getenv("DTC_TEST_TARGET")) {
    options.target = target;
    options.parallel = {};
  }
  fb::PlanT plan = compile(*step.module, options);
  validatePlan(plan, "the plan");
  EXPECT_TRUE(areClose(executeTwoSteps(plan, step.inputs), reference(GetParam()), 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Compiled, testing::Range<uint64_t>(1000, 1080));

class Stacks : public testing::TestWithParam<uint64_t> {};

TEST_P(Stacks, EqualFlatCodeOnOneDevice) {
  const Interpreter::Arrays expected = reference(GetParam(), RandomStep::FlatStack);
  RandomStep partitioned(GetParam(), RandomStep::Stack), compiled(GetParam(), RandomStep::Stack);
  const CompileOptions options = randomLayout(GetParam());
  lowerThrough(*partitioned.module, options, "control");
  EXPECT_TRUE(
      areClose(interpretTwoSteps(*partitioned.module, partitioned.inputs), expected, 1e-10));
  if (GetParam() % 3 == 0)
    EXPECT_TRUE(areClose(executeTwoSteps(compile(*compiled.module, options), compiled.inputs),
                         expected, 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Stacks, testing::Range<uint64_t>(3000, 3036));

// Some random blocks stay flat, such as those that hand a view on.
TEST(RandomStacks, MostlyBecomeFunctions) {
  int outlined = 0;
  for (uint64_t seed = 3000; seed < 3020; ++seed) {
    RandomStep step(seed, RandomStep::Stack);
    lowerThrough(*step.module, {}, "autodiff");
    outlined += !ProgramOp::find(*step.module, ProgramKind::Train).getOps<FuncOp>().empty();
  }
  EXPECT_GT(outlined, 10);
}

} // namespace
} // namespace dtc::test
