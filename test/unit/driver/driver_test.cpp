// The driver and Run in one process, as a binding to another language uses them.
#include "driver/compile_recipe.h"
#include "formats/plan/programs.h"
#include "runtime/run/run.h"
#include "test/unit/support/scratch.h"

#include <cstring>

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The loss is the mean of (w . x)^2, and w starts at [1, 1].
class InProcess : public testing::Test {
protected:
  Compiled compileWith(const Overrides &overrides) const {
    scratch.write("model.dt", R"(
module Net():
    w = Parameter(ones([2, 1]))

    def forward(x):
        return ((x @ w) ** 2).mean()
)");
    const std::string recipe = scratch.write("recipe.toml", R"(
model.source = "model.dt"
data = { shapes = { x = "f32[2]" }, batch_size = 1 }
train.steps = 100
optimizer = { name = "sgd", lr = 0.125 }
)");
    return compileRecipe(Recipe::load(recipe, overrides));
  }

  std::unique_ptr<dtc::Run> open(const fb::PlanT &plan) {
    const RunOptions options{.plan = "plan", .out = scratch / "run", .threads = 1, .resume = true};
    auto run = std::make_unique<dtc::Run>(plan, options, Settings::of(plan, options), solo);
    run->begin(run->load({.order = {.batchSize = 1, .examples = 1}}));
    return run;
  }

  static StepReport step(dtc::Run &run, const std::vector<float> &x) {
    ArrayBatches batches(trainingProgram(run.plan()), run.executor().mesh(), /*rank=*/0,
                         {{"x", {DType::F32, x.data(), std::ssize(x)}}});
    return run.step(batches);
  }

  static std::vector<float> weightsOf(const dtc::Run &run) {
    std::vector<float> values(2);
    std::memcpy(values.data(), run.read("w").bytes.data(), 2 * sizeof(float));
    return values;
  }

  const Scratch scratch;
  SoloGroup solo;
};

TEST_F(InProcess, TheDriverReturnsItsMessagesAndPrintsNothing) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const Compiled compiled =
      compileWith({"memory.budget=1GiB", "parallel.gradient_compression=bf16"});
  EXPECT_EQ(testing::internal::GetCapturedStderr() + testing::internal::GetCapturedStdout(), "");
  ASSERT_EQ(compiled.messages.size(), 2);
  EXPECT_EQ(compiled.messages[0].kind, CompileMessage::Kind::Choices);
  EXPECT_THAT(compiled.messages[0].text, HasSubstr("\ntrain.accumulate = 1\n"));
  EXPECT_THAT(compiled.messages[1].text, testing::StartsWith("parallel.gradient_compression and"));
}

TEST_F(InProcess, AWrittenWeightReachesItsCopyAndTheCheckpoint) {
  const fb::PlanT plan = compileWith({"train.precision=bf16"}).plan;
  std::unique_ptr<dtc::Run> run = open(plan);
  const std::vector<double> values = {2, 4};
  EXPECT_THAT([&] { run->write("w", {DType::F64, values.data(), 1}); }, refuses("f32[2,1]"));
  run->write("w", {DType::F64, values.data(), 2});
  // The product is 2, so the gradient is [4, 0].
  EXPECT_EQ(valueOf(step(*run, {1, 0}).metrics, "loss"), 4);
  run->save();
  run->write("w", {DType::F64, values.data(), 2});
  EXPECT_THAT([&] { run->save(); }, refuses("saved already"));
  run.reset();
  EXPECT_THAT(weightsOf(*open(plan)), ElementsAre(1.5, 4));
}

TEST_F(InProcess, AHyperparameterHoldsAtOnceAndLastsOnceSaved) {
  const fb::PlanT plan = compileWith({}).plan;
  std::unique_ptr<dtc::Run> run = open(plan);
  for (const double rate : {0.5, 0.25}) {
    run->setHyperparameter("optimizer.lr", rate);
    EXPECT_THAT([&] { run->setHyperparameter("optimizer.lr", -1); }, refuses("negative"));
    EXPECT_EQ(valueOf(step(*run, {0, 0}).metrics, "lr"), rate);
  }
  run->save();
  run->setHyperparameter("optimizer.lr", 0.75);
  run->save();
  run.reset();
  EXPECT_EQ(valueOf(step(*open(plan), {0, 0}).metrics, "lr"), 0.75);
}

TEST_F(InProcess, TheFiftiethOverflowInARowFails) {
  const fb::PlanT plan = compileWith({"train.precision=f16"}).plan;
  const std::unique_ptr<dtc::Run> run = open(plan);
  const std::vector<float> huge = {1e6, 0};
  for (int count = 1; count < 50; ++count)
    ASSERT_TRUE(step(*run, huge).isSkipped);
  EXPECT_THAT([&] { step(*run, huge); },
              testing::ThrowsMessage<RunError>(HasSubstr("step 50: 50 steps in a row")));
  EXPECT_THAT(weightsOf(*run), ElementsAre(1, 1));
}

} // namespace
} // namespace dtc::test
