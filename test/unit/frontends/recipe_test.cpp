#include "formats/recipe/recipe.h"

#include <filesystem>
#include <gmock/gmock.h>

namespace dtc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

constexpr std::string_view kPath = "/jobs/a/r.toml";

Recipe parse(std::string_view text, const std::vector<std::string> &overrides = {}) {
  return Recipe::parse(fmt::format("model.source = 'net.dt'\n{}", text), std::string(kPath),
                       overrides);
}

std::string errorOf(std::string_view text, const std::vector<std::string> &overrides = {}) {
  try {
    parse(text, overrides).checkRunnable();
    return "";
  } catch (const InputError &error) {
    std::string message = error.what();
    return message.starts_with(kPath) ? message.substr(kPath.size()) : message;
  }
}

constexpr std::string_view kFull = R"(seed = 3
model.args = { depth = 2, "a b" = "say \"hi\"" }
[data]
train = "../data/./train.npz"
shapes = { x = "f32[3, 2]", y = "i64[]" }
inputs = { x = "image" }
[train]
steps = 1e3
[optimizer]
betas = [0.9, 0.99]
groups = [{ match = "*bias", weight_decay = 0 }]
[memory]
recompute = ["Block"]
[save]
every = "2 epochs"
)";

TEST(Recipe, ReadsKeysAndFillsInDefaults) {
  Recipe recipe = parse(kFull);
  EXPECT_EQ(recipe.model.source, "/jobs/a/net.dt");
  EXPECT_EQ(recipe.data.train, "/jobs/data/train.npz");
  EXPECT_EQ(recipe.data.shapes.at("x").str(), "f32[3,2]");
  EXPECT_EQ(recipe.data.fieldOf("x"), "image");
  EXPECT_EQ(recipe.data.fieldOf("y"), "y");
  EXPECT_EQ(recipe.train.length.value_or(Interval()).steps(7), 1000);
  EXPECT_EQ(recipe.save.every.value_or(Interval()).steps(7), 14);
  EXPECT_THAT(recipe.optimizer.groups.at(0).match, ElementsAre("*bias"));
  EXPECT_EQ(recipe.number("optimizer.betas.1"), 0.99);
  EXPECT_EQ(recipe.number("optimizer.eps"), std::nullopt);
  EXPECT_EQ(recipe.optimizer.name, "adamw");
  EXPECT_EQ(recipe.evalBatchSize(), 32);
  EXPECT_FALSE(recipe.evaluates());
}

TEST(Recipe, ItsTextParsesToAnEqualRecipeInAnyFolder) {
  Recipe recipe = parse(kFull);
  Recipe again = Recipe::parse(recipe.toToml(), "/elsewhere/plan");
  EXPECT_THAT(recipe.keysDifferingFrom(again), IsEmpty());
  EXPECT_EQ(again.toToml(), recipe.toToml());
}

TEST(Recipe, Overrides) {
  Recipe recipe = parse(kFull, {"optimizer.betas.0=0.5", "train.epochs = 2", "data.test=t.npz",
                                "optimizer.name=sgd", "seed=3.0"});
  EXPECT_THAT(recipe.keysDifferingFrom(parse(kFull)),
              ElementsAre("data.test", "optimizer.betas.0", "optimizer.name", "train.epochs",
                          "train.steps"));
  EXPECT_EQ(recipe.data.test, std::filesystem::current_path() / "t.npz");
  EXPECT_EQ(recipe.train.length.value_or(Interval()).steps(7), 14);
}

TEST(Recipe, TakesFurtherOverridesAndKeepsItsOrigins) {
  const Recipe before = parse(kFull, {"seed=3"}), after = before.with({"parallel.zero=2"});
  EXPECT_THAT(after.keysDifferingFrom(before), ElementsAre("parallel.zero"));
  EXPECT_THAT(after.overrides, ElementsAre("seed=3", "parallel.zero=2"));
  EXPECT_EQ(after.written, before.written);
  EXPECT_STREQ(after.model.error("model.source", "why").what(),
               fmt::format("{}:1:7: model.source: why", kPath).c_str());
}

TEST(Recipe, SaysWhoReadsEachKey) {
  const Recipe recipe = parse("");
  for (const char *key : {"data.batch_size", "data.shapes.x", "log.grad_norm", "optimizer.lr"})
    EXPECT_EQ(recipe.useOf(key), KeyUse::Compiled) << key;
  for (const char *key : {"seed", "train.epochs", "save.keep", "model.weights"})
    EXPECT_EQ(recipe.useOf(key), KeyUse::Run) << key;
  for (const char *key : {"data.transforms.0.size", "save.best.metric", "eval.every"})
    EXPECT_EQ(recipe.useOf(key), KeyUse::Loop) << key;
}

TEST(Recipe, AModelMayStandForIt) {
  EXPECT_EQ(Recipe::load("/jobs/net.pt2", {"train.steps=1"}).model.source, "/jobs/net.pt2");
  EXPECT_EQ(Recipe::load("/jobs/NET.DT").model.source, "/jobs/NET.DT");
}

TEST(Recipe, ErrorsNameThePlaceTheKeyAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"[data", ":2:6: not valid TOML"},
      {"[data]\nbatchsize = 2", ":3:1: data.batchsize: unknown key; did you mean 'batch_size'?"},
      {"[optimiser]", ":2:2: optimiser: unknown key; did you mean 'optimizer'?"},
      {"data = 1", ":2:1: data: expected a table, but found 1"},
      {"seed = 2020-01-01", ":2:1: no key takes a date or a time"},
      {"seed = -1", ":2:1: seed: expected a whole number from 0 to"},
      {"target = 'tpu'", ":2:1: target: expected \"cpu\""},
      {"data.batch_size = 2.5", ":2:6: data.batch_size: expected a whole number from 1 to"},
      {"data.shuffle = 'no'", ":2:6: data.shuffle: expected true or false, but found \"no\""},
      {"data.format = 'csv'", ":2:6: data.format: expected one of \"arrays\", \"cifar\""},
      {"data.train = 1", ":2:6: data.train: expected a path"},
      {"data.shapes.x = 'f32[0]'", ":2:13: data.shapes.x: expected the type of one example"},
      {"train = {steps = 1, epochs = 1}", ":2:21: train.epochs: give train.steps or train.epochs"},
      {"train.clip_grad_norm = 0", ":2:7: train.clip_grad_norm: expected a number above 0"},
      {"train.accumulate = 99", ":2:7: train.accumulate: a batch of 32 cannot be cut"},
      {"preconditioner.damping = 0.1", ":2:1: preconditioner.name: missing"},
      {"parallel.zero = 4", ":2:10: parallel.zero: expected a whole number from 0 to 3"},
      {"memory.recompute = 'Block'",
       ":2:8: memory.recompute: expected \"none\", \"all\", \"auto\" or a list"},
      {"eval.every = 'daily'", ":2:6: eval.every: expected a number of steps above 0"},
      {"model.frozen = [1]", ":2:7: model.frozen: expected a list of strings"},
      {"model.frozen = ['a']\nmodel.trainable = ['b']", ":3:7: model.trainable: give model.frozen"},
      {"model.weight_rules = [{from = 'a.*', to = 'b'}]",
       ":2:38: model.weight_rules.0.to: \"a.*\" and \"b\" need the same number of '*'"},
      {"model.weight_rules = [{from = ['a', 'b'], to = 'c'}]",
       ":2:24: model.weight_rules.0.from: expected one glob, or a list of several together with"},
      {"[[optimizer.groups]]\nlr = 1", ":2:1: optimizer.groups.0.match: expected a list of globs"},
      {"optimizer.groups = [{match = '*', name = 'sgd'}]",
       ":2:35: optimizer.groups.0.name: all groups use the same optimizer"},
      {"", ": data.train: missing; training needs data"},
      {"data.train = 'a'", ": train.steps: missing; give train.steps or train.epochs"},
  };
  for (const auto &[text, expected] : cases)
    EXPECT_THAT(errorOf(text), StartsWith(expected)) << text;
}

TEST(Recipe, ErrorsInOverrides) {
  const std::pair<std::string, std::string> cases[] = {
      {"seed", "--set: expected KEY=VALUE"},
      {"a..b=1", "--set: expected KEY=VALUE"},
      {"sede=1", "--set: sede: unknown key; did you mean 'seed'?"},
      {"model.frozen=[a]", "--set: model.frozen: [a] is not a TOML value"},
      {"optimizer.betas.2=1", "--set: optimizer.betas.2: [0.9, 0.99] has no entry '2'"},
      {"model.source=", "--set: model.source: the value is missing"},
  };
  for (const auto &[assignment, expected] : cases)
    EXPECT_THAT(errorOf(kFull, {assignment}), StartsWith(expected));
}

} // namespace
} // namespace dtc
