#include "dtc/dtc.h"
#include "test/unit/support/scratch.h"

#include <cmath>

namespace dtc {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

template <typename... Words>
auto isRefused(const Words &...words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::isBadInput, true),
                     testing::Property(&Error::what, testing::HasSubstr(words))...));
}

/// The loss is the mean of (w[slot] * x - 1)^2, and w starts at 0.
class Api : public testing::Test {
protected:
  static void SetUpTestSuite() {
    shared = std::make_unique<test::Scratch>();
    shared->write("model.dt", R"(
module Net():
    w = Parameter(zeros([2]))

    def forward(x, slot):
        y = w[slot] * x
        return {"loss": ((y - 1) ** 2).mean(), "y": y}
)");
    recipe = shared->write("recipe.toml", R"(
model.source = "model.dt"
data = { shapes = { x = "f32[]", slot = "i64[]" }, batch_size = 2 }
train.steps = 3
optimizer = { name = "sgd", lr = 0.125, momentum = 0.5 }
eval = { batch_size = 2, outputs = ["y"] }
)");
    plan = *shared / "job.plan";
    compile(recipe, plan);
  }
  static void TearDownTestSuite() { shared.reset(); }

  static inline std::unique_ptr<test::Scratch> shared;
  static inline std::string recipe, plan;
  const test::Scratch scratch;
  const std::vector<double> x = {1, 2};
  const std::vector<int32_t> slot = {0, 1};
  const Batch batch = Batch().set("x", x).set("slot", slot);
};

TEST_F(Api, StepsEvaluatesAndPredicts) {
  Session session(plan);
  EXPECT_EQ(session.inputs().size(), 2);
  const MetricValues first = session.step(batch);
  EXPECT_EQ(first.at("loss"), 1);
  EXPECT_EQ(first.at("lr"), 0.125);
  // The gradient was -x.
  EXPECT_THAT(session.read("w").values, ElementsAre(0.125, 0.25));

  // Three examples are one batch and a half.
  const std::vector<float> moreX = {8, 8, 32};
  const std::vector<int64_t> moreSlots = {0, 1, 0};
  const Batch more = Batch().set("x", moreX).set("slot", moreSlots);
  const Tensor y = session.predict(more).at("y");
  EXPECT_THAT(y.shape, ElementsAre(3));
  EXPECT_THAT(y.values, ElementsAre(1, 2, 4));
  EXPECT_THAT(session.evaluate(more).at("loss"), DoubleNear((0 + 1 + 9) / 3.0, 1e-6));
}

TEST_F(Api, ChangesAHyperparameterAndChangesItBack) {
  Session session(plan, Options().set("optimizer.lr=0.5"));
  EXPECT_EQ(session.step(batch).at("lr"), 0.5);
  session.setHyperparameter("optimizer.lr", 0.125);
  EXPECT_THAT([&] { session.setHyperparameter("optimizer.momentum", 0); }, isRefused("recompile"));
  EXPECT_THAT([&] { session.setHyperparameter("optimizer.lr", NAN); }, isRefused("finite"));
  EXPECT_THAT([&] { session.setHyperparameter("optimizer.lrr", 1); }, isRefused("'optimizer.lr'"));
  EXPECT_EQ(session.step(batch).at("lr"), 0.125);
}

TEST_F(Api, ResumesWithTheSameBits) {
  Session unbroken(plan);
  for (int step = 0; step < 3; ++step)
    unbroken.step(batch);
  EXPECT_THAT([&] { unbroken.step(batch); }, isRefused("all 3 steps are done"));
  EXPECT_THAT([&] { unbroken.save(); }, isRefused("Options::out"));

  const std::string run = scratch / "run";
  for (int step = 0; step < 3; ++step) {
    Session session(plan, Options().out(run).resume());
    ASSERT_EQ(session.stepsDone(), step);
    session.step(batch);
    session.save();
  }
  EXPECT_THAT([&] { Session(plan, Options().out(run)); }, isRefused("an earlier run"));
  const Session later(plan, Options().from(run).set("train.steps=9"));
  EXPECT_EQ(later.read("w").values, unbroken.read("w").values);
}

TEST_F(Api, ABadBatchChangesNothing) {
  Session session(plan);
  const std::vector<int64_t> outside = {1, 7}, three = {0, 0, 0};
  auto stepWith = [&](const Batch &bad) { return [&session, bad] { session.step(bad); }; };
  EXPECT_THAT(stepWith(Batch().set("x", x)), isRefused("'slot': missing"));
  EXPECT_THAT(stepWith(Batch(batch).set("slot", x)), isRefused("'slot'", "could change values"));
  EXPECT_THAT(stepWith(Batch(batch).set("slot", three)), isRefused("'slot'", "'x'", "has 3"));
  EXPECT_THAT(stepWith(Batch().set("x", x.data(), 1).set("slot", slot.data(), 1)),
              isRefused("a step takes 2"));
  EXPECT_THAT(stepWith(Batch(batch).set("slot", outside)), isRefused("'slot', row 1", "7"));
  EXPECT_EQ(session.stepsDone(), 0);
  session.step(batch);
  EXPECT_THAT(session.read("w").values, ElementsAre(0.125, 0.25));
}

TEST_F(Api, CompilesAPlanOfAnOlderFormatAgain) {
  constexpr size_t kVersionByte = 8;
  std::string contents = test::contentsOf(plan);
  contents[kVersionByte] = 1;
  const std::string old = scratch.write("old.plan", contents);
  Session session(old);
  session.step(batch);
  EXPECT_THAT(session.read("w").values, ElementsAre(0.125, 0.25));
  EXPECT_EQ(test::contentsOf(old), contents);
}

TEST_F(Api, RefusesWhatItCannotHonour) {
  auto open = [](const Options &options) { return [options] { const Session s(plan, options); }; };
  EXPECT_THAT(open(Options().set("save.every=1")), isRefused("save.every"));
  EXPECT_THAT(open(Options().resume()), isRefused("Options::out"));
  EXPECT_THAT(open(Options().threads(0)), isRefused("Options::threads"));
  EXPECT_THAT(open(Options().set("train.epochs=2")), isRefused("stepsPerEpoch"));
  EXPECT_EQ(Session(plan, Options().set("train.epochs=2").stepsPerEpoch(5)).totalSteps(), 10);
  EXPECT_THAT([] { const Session session(recipe); }, isRefused("not a plan"));
  EXPECT_THAT([&] { compile(recipe, scratch / "plan", {"train.stepz=1"}); },
              isRefused("train.stepz", "did you mean"));
}

} // namespace
} // namespace dtc
