#include "runtime/run/run_folder.h"
#include "runtime/run/settings.h"
#include "runtime/run/step_report.h"
#include "runtime/train/means.h"
#include "runtime/train/metrics_file.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/support/scratch.h"

#include <cmath>

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

Settings settingsWith(const std::vector<std::string> &overrides) {
  PlanBuilder builder;
  builder.plan.recipe = "model.source = '/m.dt'\ndata.train = '/d'\ntrain.steps = 5\n"
                        "optimizer.lr = 0.1\n";
  for (const char *key : {"optimizer.lr", "optimizer.betas.0", "optimizer.betas.1"})
    builder.addHyperparameter(key, 0.1);
  for (const fb::GuardT &guard : {fb::GuardT{{}, fb::Comparison::Greater, 0, ""},
                                  fb::GuardT{{}, fb::Comparison::GreaterEqual, 0, "is negative"}})
    builder.plan.hyperparameters[0]->guards.push_back(std::make_unique<fb::GuardT>(guard));
  return Settings::of(builder.plan, "plan", overrides);
}

TEST(Settings, TakeTheKeysThatLeaveTheProgramAlone) {
  const Settings settings =
      settingsWith({"seed=4", "train.epochs=2", "save.every=3", "log.window=9", "data.train=/e",
                    "optimizer.betas=[0.5, 1]"});
  EXPECT_EQ(settings.recipe.seed, 4);
  EXPECT_EQ(settings.recipe.data.train, "/e");
  EXPECT_THAT(settings.hyperparameters,
              ElementsAre(Pair("optimizer.betas.0", 0.5), Pair("optimizer.betas.1", 1)));
  EXPECT_THAT(settingsWith({"parallel.data=1", "optimizer.lr=0.1"}).hyperparameters, IsEmpty());
}

TEST(Settings, AskForARecompileForTheOthers) {
  for (const char *assignment : {"data.batch_size=4", "parallel.zero=3", "optimizer.name=sgd",
                                 "optimizer.lr=0", "optimizer.betas=[0.5]", "data.test=/t"})
    EXPECT_THAT([&] { settingsWith({assignment}); }, refuses("--set: ", "recompile")) << assignment;
}

TEST(Settings, RefuseWhatNoRecompileWouldMend) {
  EXPECT_THAT([] { settingsWith({"optimizer.lr=-1"}); }, refuses("optimizer.lr: is negative"));
  EXPECT_THAT([] { settingsWith({"optimizer.lr=fast"}); }, refuses("expected a finite number"));
  EXPECT_THAT([] { settingsWith({"optimizer.lrr=1"}); }, refuses("did you mean 'lr'"));
  EXPECT_THAT([] { settingsWith({"data.inputs.z=x"}); }, refuses("data.inputs.z", "no input"));
}

TEST(StepReport, TurnsOutputsIntoMessagesUnlessTheStepWasSkipped) {
  fb::ProgramT train;
  for (const char *name : {"loss", "warning/{} roots failed", "failure/in {a|b|c}", "skipped"})
    train.outputs.emplace_back(std::make_unique<fb::TensorT>())->name = name;
  const StepReport report = StepReport::of(1, train, {{0.5}, {3}, {2}, {0}});
  EXPECT_THAT(report.metrics, ElementsAre(Pair("loss", 0.5)));
  EXPECT_EQ(report.warnings.at(0).text, "3 roots failed");
  EXPECT_EQ(report.failure, "in b");
  for (const StepReport &quiet : {StepReport::of(1, train, {{0.5}, {0}, {0}, {0}}),
                                  StepReport::of(1, train, {{0.5}, {3}, {2}, {1}})})
    EXPECT_TRUE(quiet.warnings.empty() && !quiet.failure);
}

TEST(WindowedMean, ForgetsAHugeValueCompletely) {
  WindowedMean mean(3);
  std::vector<double> means;
  for (double value : {3e30, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0})
    means.push_back(mean.add(value));
  EXPECT_THAT(means, ElementsAre(3e30, 3e30 / 2, 3e30 / 3, 2, 3, 4, 5, 6));
}

TEST(MetricsFile, ContinuesAfterTheCheckpointsStep) {
  const Scratch scratch;
  const std::string kept = R"({"split": "train", "step": 1, "loss": 0.5})"
                           "\n"
                           R"({"split": "validation", "step": 1, "loss": 0.25})"
                           "\n";
  for (const char *rest : {"", R"({"split": "tr)", R"({"split": "train", "step": 2, "loss": 9.0})",
                           R"({"split": "test", "step": 1, "loss": 9.0})"}) {
    const std::string path = scratch.write("metrics.jsonl", kept + rest);
    std::vector<double> losses;
    MetricsFile(path, 1, [&](const Record &record) {
      losses.push_back(valueOf(record.values, "loss"));
      return true;
    }).append({"train", 2, {{"epoch", 1}}, {{"loss", 2}, {"odd", NAN}}});
    EXPECT_THAT(losses, ElementsAre(0.5, 0.25));
    EXPECT_EQ(contentsOf(path),
              kept + R"({"split": "train", "step": 2, "epoch": 1, "loss": 2.0, "odd": null})" +
                  "\n");
  }
}

TEST(MetricsFile, LeavesAHistoryThatItCannotReadAsItIs) {
  const Scratch scratch;
  const std::string text = "{\"split\": \"train\", \"step\": 1, \"loss\": 1}\r\n\n[]\n";
  const std::string path = scratch.write("metrics.jsonl", text);
  EXPECT_THAT([&] { MetricsFile(path, 2, [](const Record &) { return true; }); },
              refuses("metrics.jsonl:3: "));
  EXPECT_EQ(contentsOf(path), text);
}

void beginRun(const std::string &path, bool resume, const std::string &saveDir = "") {
  RunFolder folder(path, resume);
  folder.claimCheckpoints(saveDir);
  folder.begin();
}

TEST(RunFolder, CountsAsNewUntilItHoldsResults) {
  const Scratch scratch;
  scratch.write("plan.dtc", "plan");
  scratch.write("metrics.jsonl", "");
  EXPECT_NO_THROW(beginRun(scratch.path(), /*resume=*/false));
  EXPECT_NO_THROW(beginRun(scratch.path(), /*resume=*/false));
  scratch.write("metrics.jsonl", "{}\n");
  EXPECT_THAT([&] { RunFolder(scratch.path(), /*resume=*/false); }, refuses("--resume"));
  EXPECT_NO_THROW(RunFolder(scratch.path(), /*resume=*/true));
}

TEST(RunFolder, LeavesNothingBehindUnlessItHasBegun) {
  const Scratch scratch;
  RunFolder(scratch / "runs/a", /*resume=*/false).claimCheckpoints(scratch / "saves/a");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST(RunFolder, KeepsTwoRunsCheckpointsApart) {
  const Scratch scratch;
  beginRun(scratch / "a", /*resume=*/false, scratch / "saves");
  std::filesystem::create_directory(CheckpointStore(scratch / "saves").pathOf(7));
  EXPECT_THAT(CheckpointStore::ofRun(scratch / "a").steps(), ElementsAre(7));
  for (const bool resume : {false, true})
    EXPECT_THAT([&] { beginRun(scratch / "b", resume, scratch / "saves"); },
                refuses("belongs to the run in"));
  EXPECT_THAT([&] { beginRun(scratch / "a", true, scratch / "other"); }, refuses("save.dir is"));
}

} // namespace
} // namespace dtc::test
