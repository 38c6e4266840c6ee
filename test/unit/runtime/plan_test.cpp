#include "formats/plan/plan_file.h"
#include "formats/plan/validate.h"
#include "report/inspect.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/support/scratch.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Two ranks; a launch, then three times a gather and a recomputed launch.
fb::PlanT samplePlan() {
  PlanBuilder builder({2});
  builder.plan.target->code.clear();
  const fb::Span w =
      builder.spanOf(*builder.addState("w", {DType::F32, {5}}, {split(0, 0, 5)}).tensor);
  builder.addState("frozen", {DType::F32, {2}}).trainable = false;
  builder.addState("optimizer/w/m", {DType::F32, {5}}, {split(0, 0, 5)}, fb::Role::Optimizer);
  const fb::Span gathered = builder.allocate(24);
  Commands &commands = trainOf(builder.plan).commands;
  addInvocation(add(commands, builder.launchOf("square", 1)), {w}, 3);
  commands.back()->flops = 100;
  Commands &body = addRepeat(commands, 3, builder.allocate(8));
  add(body, fb::CollectiveT{.kind = fb::CollectiveKind::AllGather,
                            .dtype = fb::DType::F32,
                            .transfers = {{toBuffer(w), toBuffer(gathered), 3}}});
  addInvocation(add(body, fb::LaunchT{}), {gathered}, 6);
  body.back()->flops = 10;
  body.back()->phase = fb::Phase::Recompute;
  return std::move(builder.plan);
}

TEST(PlanFile, ReadsWhatWasWritten) {
  const Scratch scratch;
  writePlan(samplePlan(), scratch / "a");
  writePlan(readPlan(scratch / "a"), scratch / "b");
  EXPECT_EQ(contentsOf(scratch / "a"), contentsOf(scratch / "b"));
}

TEST(PlanFile, RefusesAFileCutOrChangedAnywhere) {
  const Scratch scratch;
  const std::string path = scratch / "plan";
  writePlan(samplePlan(), path);
  const std::string intact = contentsOf(path);
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string changed = intact;
    changed[at] ^= 0x10;
    for (const std::string &damaged : {changed, intact.substr(0, at)}) {
      std::filesystem::remove(path); // Overwriting makes some file systems wait for the disk.
      std::ofstream(path, std::ios::binary) << damaged;
      ASSERT_THAT([&] { readPlan(path); }, refuses(path + ": ")) << at;
    }
  }
}

TEST(PlanFile, SaysWhatIsWrong) {
  const Scratch scratch;
  writePlan(samplePlan(), scratch / "plan");
  std::string newer = contentsOf(scratch / "plan");
  auto read = [&](const std::string &contents) {
    return [path = scratch.write("plan", contents)] { readPlan(path); };
  };
  EXPECT_THAT(read("[model]\n"), refuses("not a plan"));
  EXPECT_THAT(read(newer.substr(0, 100)), refuses("byte 100", "truncated"));
  ++newer[8];
  EXPECT_THAT(read(newer), refuses("format version 3", "newer"));
  EXPECT_THAT([&] { recipeOfOlderPlan(scratch / "plan"); }, refuses("format version 3"));
}

TEST(PlanFile, ReadsOnlyTheRecipeOfAnOlderVersion) {
  const Scratch scratch;
  fb::PlanT plan = samplePlan();
  plan.recipe = "seed = 1";
  std::string contents = serializePlan(plan);
  EXPECT_EQ(recipeOfOlderPlan(scratch.write("current", contents)), std::nullopt);
  EXPECT_EQ(recipeOfOlderPlan(scratch.write("recipe", plan.recipe)), std::nullopt);
  --contents[8];
  const std::string path = scratch.write("older", contents);
  EXPECT_EQ(recipeOfOlderPlan(path), plan.recipe);
  EXPECT_EQ(readRecipeInPlan(path), plan.recipe);
  EXPECT_THAT([&] { readPlan(path); }, refuses("format version 1, older", "dtc compile"));
  ++contents.back();
  EXPECT_THAT([&] { recipeOfOlderPlan(scratch.write("damaged", contents)); }, refuses("checksum"));
}

TEST(Validate, NamesThePlaceOfEachFault) {
  auto after = [](const std::function<void(fb::PlanT &)> &damage) {
    return [=] {
      fb::PlanT plan = samplePlan();
      damage(plan);
      validatePlan(plan, "p");
    };
  };
  auto gather = [](fb::PlanT &plan) {
    return trainOf(plan).commands[1]->action.AsRepeat()->body[0]->action.AsCollective();
  };
  EXPECT_NO_THROW(after([](auto &) {})());
  EXPECT_THAT(after([](auto &plan) { plan.arena_bytes = 8; }), refuses("p: tensor 'w'", "outside"));
  EXPECT_THAT(after([](auto &plan) { plan.mesh[0]->size = 0; }), refuses("no ranks"));
  EXPECT_THAT(after([](auto &plan) { plan.state[1]->tensor->name = "w"; }), refuses("used twice"));
  EXPECT_THAT(after([](auto &plan) { plan.state[0]->tensor->splits[0]->size = 2; }),
              refuses("tensor 'w'", "splits"));
  EXPECT_THAT(after([](auto &plan) { plan.kernels.clear(); }),
              refuses("train, command 0", "kernel 0 does not exist"));
  EXPECT_THAT(after([&](auto &plan) { gather(plan)->axis = 1; }),
              refuses("train, command 1, command 0", "axis 1"));
  EXPECT_THAT(after([&](auto &plan) { gather(plan)->transfers = {{{0, 12, 0}, {4, 24, 0}, 3}}; }),
              refuses("overlap"));
  EXPECT_THAT(
      after([](auto &plan) { trainOf(plan).commands[1]->action.AsRepeat()->count = INT64_MAX; }),
      refuses("train, command 1", "repetitions are too large"));
  EXPECT_THAT(after([](auto &plan) { plan.programs[0]->name = "train"; }), refuses("two programs"));
  EXPECT_THAT(after([](auto &plan) { plan.programs.pop_back(); }), refuses("lacks"));
  auto withValue = [&](const fb::ValueTypeT &type, int last) {
    return after([type, last](auto &plan) {
      fb::DataflowT &flow = *(trainOf(plan).dataflow = std::make_unique<fb::DataflowT>());
      flow.types.push_back(std::make_unique<fb::ValueTypeT>(type));
      flow.values.emplace_back(0, 0, last, -1, fb::ValueKind::Batch);
    });
  };
  EXPECT_NO_THROW(withValue({}, 2)());
  EXPECT_THAT(withValue({}, 3), refuses("train, dataflow", "does not exist"));
  EXPECT_THAT(withValue({.dtype = static_cast<fb::DType>(99)}, 0), refuses("type 99"));
  EXPECT_THAT(withValue({.shape = {-1}}, 0), refuses("value's shape"));
}

TEST(Validate, ChecksWhatAGpuNeeds) {
  auto after = [](const std::function<void(fb::PlanT &)> &damage) {
    return [=] {
      PlanBuilder builder;
      fb::PlanT &plan = builder.plan;
      plan.target->kind = fb::TargetKind::Cuda;
      builder.allocate(1024);
      addInvocation(add(trainOf(plan).commands, builder.launchOf("generated", 1)), {{0, 4}});
      plan.kernels[0]->body.Set(
          fb::GeneratedT{.grain = 1, .threads = 32, .buffers = 1, .max_invocations = 1});
      addInvocation(add(trainOf(plan).commands, builder.launchOf("convolution", 1)),
                    {{0, 100}, {128, 36}, {256, 16}});
      plan.kernels[1]->body.Set(fb::ConvolutionT{.dtype = fb::DType::F32,
                                                 .x_shape = {1, 1, 5, 5},
                                                 .w_shape = {1, 1, 3, 3},
                                                 .y_shape = {1, 1, 2, 2},
                                                 .strides = {2, 2},
                                                 .padding = {0, 0},
                                                 .dilations = {1, 1},
                                                 .groups = 1});
      damage(plan);
      validatePlan(plan, "p");
    };
  };
  auto generated = [](fb::PlanT &plan) { return plan.kernels[0]->body.AsGenerated(); };
  auto convolution = [](fb::PlanT &plan) { return plan.kernels[1]->body.AsConvolution(); };
  auto buffer = [](fb::PlanT &plan) -> fb::Buffer & {
    return trainOf(plan).commands[0]->action.AsLaunch()->invocations[0]->buffers[0];
  };
  EXPECT_NO_THROW(after([](auto &) {})());
  EXPECT_THAT(after([&](auto &plan) { generated(plan)->threads = 2048; }), refuses("its blocks"));
  EXPECT_THAT(after([&](auto &plan) { generated(plan)->max_invocations = 2000; }),
              refuses("its table"));
  EXPECT_THAT(after([&](auto &plan) { generated(plan)->buffers = 2; }),
              refuses("1 buffers, not 2"));
  EXPECT_THAT(after([&](auto &plan) { buffer(plan) = {4, 4, 0}; }), refuses("not aligned"));
  EXPECT_THAT(after([](auto &plan) { plan.workspace = std::make_unique<fb::Span>(64, 64); }),
              refuses("workspace", "not aligned"));
  EXPECT_THAT(after([](auto &plan) { plan.target->kind = fb::TargetKind::Cpu; }),
              refuses("needs a GPU"));
  EXPECT_THAT(after([](auto &plan) { plan.target->kind = fb::TargetKind{9}; }),
              refuses("its target is unknown"));
  EXPECT_THAT(after([&](auto &plan) { convolution(plan)->groups = 0; }), refuses("groups"));
  EXPECT_THAT(after([&](auto &plan) { convolution(plan)->strides[1] = 1; }), refuses("strides"));
  EXPECT_THAT(
      after([&](auto &plan) { convolution(plan)->kind = fb::ConvolutionKind::InputGradient; }),
      refuses("buffer 2 has 16 bytes, but needs 100"));
}

TEST(Shard, PadsTheLastRanks) {
  PlanBuilder builder({4});
  const fb::TensorT &tensor = *builder.addState("w", {DType::F32, {5}}, {split(0, 0, 5)}).tensor;
  auto runs = [&](int rank) { return Shard::of(tensor, {{4}}, rank).runs[0]; };
  EXPECT_THAT(runs(1), ElementsAre(dtc::IndexRun{0, 2, 2}));
  EXPECT_THAT(runs(2), ElementsAre(dtc::IndexRun{0, 4, 1}));
  EXPECT_THAT(runs(3), IsEmpty());
}

TEST(Shard, SplitsAFactorThatIsNotTheMajorOne) {
  // 12 = [2, 3, 2], with the 3 dealt out as 2 and 1.
  PlanBuilder builder({2});
  const fb::TensorT &tensor =
      *builder.addState("w", {DType::F32, {12}}, {split(0, 0, 3, 2)}).tensor;
  const Shard second = Shard::of(tensor, {{2}}, 1);
  EXPECT_THAT(second.shape, ElementsAre(8));
  EXPECT_THAT(second.runs[0], ElementsAre(dtc::IndexRun{0, 4, 2}, dtc::IndexRun{4, 10, 2}));
}

TEST(Inspect, CountsAStepOverAllRanksAndRepeats) {
  const auto facts = nlohmann::json::parse(inspectAsJson(samplePlan()));
  EXPECT_EQ(facts["ranks"], 2);
  EXPECT_EQ(facts["micro_batches"], 1);
  EXPECT_EQ(facts["parameters"], 7);
  EXPECT_EQ(facts["trainable_parameters"], 5);
  EXPECT_EQ(facts["parameter_bytes"], nlohmann::json({12 + 8, 12 + 8}));
  EXPECT_EQ(facts["planned_bytes"], nlohmann::json({72, 72}));
  EXPECT_EQ(facts["flops_per_step"], 2 * (100 + 3 * 10));
  EXPECT_EQ(facts["recomputed_flops"], 2 * 3 * 10);
  EXPECT_EQ(facts["kernels"], 1);
  EXPECT_EQ(facts["collectives"]["all_gather"], 3);
  EXPECT_EQ(facts["collectives"]["all_reduce"], 0);
  EXPECT_THAT(inspectAsText(samplePlan()), HasSubstr("3 (72 B)"));
}

TEST(Inspect, ListsEveryProgram) {
  fb::PlanT plan = samplePlan();
  fb::ProgramT &second = *plan.programs.emplace_back(std::make_unique<fb::ProgramT>(trainOf(plan)));
  second.name = "short";
  second.commands.pop_back();
  const auto programs = nlohmann::json::parse(inspectAsJson(plan))["programs"];
  ASSERT_EQ(programs.size(), 3);
  EXPECT_EQ(programs[1]["launches"], 4);
  EXPECT_EQ(programs[2]["name"], "short");
  EXPECT_EQ(programs[2]["kind"], "train");
  EXPECT_EQ(programs[2]["flops"], 2 * 100);
  EXPECT_THAT(inspectAsText(plan), HasSubstr("  short"));
}

} // namespace
} // namespace dtc::test
