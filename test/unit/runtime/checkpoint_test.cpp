#include "formats/plan/validate.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/export.h"
#include "runtime/checkpoint/pieces.h"
#include "runtime/checkpoint/saver.h"
#include "runtime/executor/tensors.h"
#include "support/convert.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/runtime/thread_ranks.h"
#include "test/unit/support/scratch.h"

#include <cmath>

namespace dtc::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::Key;

Progress progressAt(int64_t step) {
  return {
      step, 1, 10, 2, {1, 7, 12, 24, true, "/data"}, true, Progress::Best{"top_1", true, 2, 0.1}};
}

void saveTo(const CheckpointStore &store, const Executor &executor, int64_t step,
            bool inBackground = false) {
  Saver saver(executor, store, {}, /*keep=*/3);
  saver.save(progressAt(step), inBackground);
  saver.settle();
}

/// The same state on any number of ranks, in sizes that do not divide. An even number splits other
/// factors than an odd one.
PlanBuilder model(int ranks) {
  PlanBuilder builder({ranks});
  const bool even = ranks % 2 == 0;
  builder.addState("five", {DType::F32, {5}}, {split(0, 0, 5)}).aliases = {"tied"};
  builder.addState("grid", {DType::F32, {2, 6}}, {even ? split(0, 1, 3) : split(0, 0, 2)});
  builder.addState("one", {DType::F32, {1}}, {split(0, 0, 1)}).trainable = false;
  builder.addState("count", {DType::I64, {}}, {}, fb::Role::Buffer);
  builder.addState("empty", {DType::F32, {0, 2}}, {}, fb::Role::Buffer);
  builder.addState("optimizer/five/m", {DType::F32, {5}}, {split(0, 0, 5)}, fb::Role::Optimizer);
  builder.addState("mask", {DType::F32, {2}}, {}, fb::Role::Constant);
  return builder;
}

std::vector<double> valuesOf(const fb::TensorT &tensor) {
  return counting(specOf(tensor).elements(), static_cast<double>(tensor.name.size()));
}

void withExecutors(const PlanBuilder &builder, const std::function<void(Executor &)> &body) {
  validatePlan(builder.plan, "plan");
  runOnThreadRanks(Mesh::of(builder.plan).ranks(), [&](Group &group) {
    Executor executor(builder.plan, group, {.threads = 1, .poisonArena = true});
    body(executor);
  });
}

class Checkpoints : public testing::Test {
protected:
  void save(int ranks, int64_t step = 3) {
    withExecutors(model(ranks), [&](Executor &executor) {
      for (const auto &state : executor.plan().state)
        writeValues(executor, *state->tensor, valuesOf(*state->tensor));
      saveTo(store, executor, step);
    });
  }

  void load(const PlanBuilder &builder) {
    withExecutors(builder, [&](Executor &executor) {
      Checkpoint checkpoint(path);
      checkpoint.verify(executor.ranks());
      checkpoint.load(executor);
      for (const auto &state : executor.plan().state)
        if (state->role != fb::Role::Constant)
          EXPECT_EQ(readValues(executor, *state->tensor), valuesOf(*state->tensor))
              << state->tensor->name;
    });
  }

  std::map<std::string, StoredTensor> exported(ExportOptions options) {
    options.output = scratch / "weights";
    exportWeights(options);
    return readSafetensorsHeader(InputFile(options.output));
  }

  Scratch scratch;
  CheckpointStore store = CheckpointStore::ofRun(scratch.path());
  std::string path = store.pathOf(3);
};

TEST_F(Checkpoints, AnyLayoutLoadsWhatAnyOtherSaved) {
  for (int saver = 1; saver <= 4; ++saver) {
    fs::remove_all(path);
    save(saver);
    EXPECT_EQ(Checkpoint(path).progress(), progressAt(3));
    for (int loader = 1; loader <= 4; ++loader)
      load(model(loader));
  }
}

TEST_F(Checkpoints, LoadingAndSavingAgainInTheBackgroundGivesTheSameFiles) {
  save(2);
  const CheckpointStore again(scratch / "again");
  withExecutors(model(2), [&](Executor &executor) {
    Checkpoint(path).load(executor);
    saveTo(again, executor, 3, /*inBackground=*/true);
  });
  for (const char *name : {"/manifest.json", "/rank-00000.safetensors", "/rank-00001.safetensors"})
    EXPECT_EQ(contentsOf(path + name), contentsOf(again.pathOf(3) + name)) << name;
}

TEST_F(Checkpoints, TensorsOfSeveralBlocksKeepTheirOrder) {
  // One row of "wide" is more than a block, and both have padding on every layout.
  auto large = [](int ranks) {
    PlanBuilder builder({ranks});
    builder.addState("wide", {DType::F32, {1, 2, 1'200'002}}, {split(0, 2, 600'001)});
    builder.addState("tall", {DType::F32, {1'201, 1'001}},
                     {split(0, ranks % 2, 1'201 - ranks % 2 * 200)});
    return builder;
  };
  withExecutors(large(2), [&](Executor &executor) {
    for (const auto &state : executor.plan().state)
      writeValues(executor, *state->tensor, valuesOf(*state->tensor));
    saveTo(store, executor, 3);
  });
  load(large(1));
  load(large(3));
}

TEST_F(Checkpoints, NamesATensorThatIsMissingExtraOrReshaped) {
  save(2);
  PlanBuilder more = model(1), fewer = model(1), reshaped = model(1);
  more.addState("new", {DType::F32, {1}});
  fewer.plan.state.erase(fewer.plan.state.begin() + 5);
  reshaped.plan.state[3]->tensor->shape = {1};
  EXPECT_THAT([&] { load(more); }, refuses("manifest.json: tensor 'new'", "lacks"));
  EXPECT_THAT([&] { load(fewer); }, refuses("tensor 'optimizer/five/m'", "the plan does not"));
  EXPECT_THAT([&] { load(reshaped); }, refuses("tensor 'count'", "i64[]", "i64[1]"));
}

TEST_F(Checkpoints, NamesADamagedShard) {
  save(2);
  const std::string shard = path + "/rank-00001.safetensors";
  std::string bytes = contentsOf(shard);
  bytes.back() ^= 1;
  writeFileAtomically(shard, bytes);
  EXPECT_THAT([&] { load(model(3)); }, refuses(shard, "checksum"));
  fs::resize_file(shard, bytes.size() - 1);
  EXPECT_THAT([&] { load(model(3)); }, refuses(shard, "truncated"));
  fs::remove(shard);
  EXPECT_THAT([&] { load(model(3)); }, refuses(shard, "cannot open"));
}

TEST_F(Checkpoints, NamesThePlaceOfDamageInTheManifest) {
  save(2);
  const std::string intact = contentsOf(Manifest::pathIn(path));
  auto loadWith = [&](const std::string &before, const std::string &after) {
    std::string text = intact;
    writeFileAtomically(Manifest::pathIn(path),
                        text.replace(text.find(before), before.size(), after));
    return [this] { load(model(1)); };
  };
  EXPECT_THAT(loadWith("\"format_version\":1", "\"format_version\":2"), refuses("version 2"));
  EXPECT_THAT(loadWith("\"step\":3", "\"step\":-3"), refuses("manifest.json: step:"));
  EXPECT_THAT(loadWith("\"step\":3", "\"step\":3,,"), refuses("not valid JSON"));
  EXPECT_THAT(loadWith("[[[3,2]]]", "[[[3,1]]]"), refuses("tensors/five/parts", "cover"));
  EXPECT_THAT(loadWith("[[[3,2]]]", "[[[4,2]]]"), refuses("tensors/five/parts/1", "outside"));
  EXPECT_THAT(loadWith("[[[3,2]]]", "[[[2,2]]]"), refuses("tensors/five/parts/1", "overlap"));
  EXPECT_THAT(loadWith("\"step\":3", "\"step\":4"), refuses("xxh3", "does not match"));
  EXPECT_NO_THROW(loadWith("\"step\":3", "\n  \"step\": 3")());
}

TEST_F(Checkpoints, ADivergedParameterIsNotSaved) {
  auto saveNan = [&](Executor &executor) {
    for (const auto &state : executor.plan().state)
      writeValues(executor, *state->tensor, valuesOf(*state->tensor));
    writeValues(executor, *executor.plan().state[0]->tensor, std::vector<double>{1, 2, 3, 4, NAN});
    saveTo(store, executor, 3);
  };
  EXPECT_THAT([&] { withExecutors(model(2), saveNan); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("'five' is not finite")));
  EXPECT_THAT(store.steps(), ElementsAre());
  // What the failed save left is not in the way.
  save(3);
  load(model(1));
}

TEST_F(Checkpoints, PruningKeepsTheNewestTheBestAndTheUsersOwnFolders) {
  for (const char *name : {"step-00000002", "step-00000010", "step-100000000",
                           "step-00000011.partial", "step-00000002-best"})
    fs::create_directories(store.folder() + "/" + name);
  store.prune(1, /*best=*/10);
  EXPECT_THAT(store.steps(), ElementsAre(10, 100'000'000));
  EXPECT_EQ(std::distance(fs::directory_iterator(store.folder()), {}), 3);
}

TEST_F(Checkpoints, ExportsTheModelsTensorsUnderAllTheirNames) {
  save(4);
  const auto tensors = exported({.source = scratch.path(), .dtype = "bf16"});
  EXPECT_THAT(tensors, ElementsAre(Key("count"), Key("empty"), Key("five"), Key("grid"), Key("one"),
                                   Key("tied")));
  EXPECT_EQ(tensors.at("count").spec.str(), "i64[]");
  EXPECT_EQ(tensors.at("grid").spec.str(), "bf16[2,6]");
  std::vector<double> grid(12);
  convertElements(DType::BF16, &contentsOf(scratch / "weights")[tensors.at("grid").offset],
                  DType::F64, grid.data(), 12);
  EXPECT_EQ(grid, counting(12, 4));
  EXPECT_THAT(exported({.source = scratch.path() + ":3", .trainableOnly = true}),
              ElementsAre(Key("five"), Key("grid"), Key("tied")));
}

TEST_F(Checkpoints, ExportSaysWhatThereIsToChooseFrom) {
  EXPECT_THAT([&] { exported({scratch.path()}); }, refuses("no checkpoint"));
  save(1, 3);
  save(1, 6);
  EXPECT_THAT([&] { exported({scratch.path() + ":4"}); }, refuses("'4'", "step 3, 6"));
  EXPECT_THAT([&] { exported({scratch / "typo"}); }, refuses("typo: not the folder of a run"));
  EXPECT_THAT([&] { exported({.source = path, .dtype = "i8"}); }, refuses("--dtype"));
}

TEST(Pieces, AreConvertedTransposedAndJoined) {
  const Scratch scratch;
  const std::string file = scratch.write("weights", "??\1\2\3\4\5\6\7");
  PlanBuilder builder({2});
  fb::StateT &state = builder.addState("w", {DType::F32, {3, 3}}, {split(0, 0, 3)});
  // The transpose of a 2 x 3 matrix, and a column that repeats one element.
  for (const fb::PieceT &piece :
       {fb::PieceT{{}, file, 9, 2, fb::DType::U8, {1, 3}, {0, 0}, {3, 2}},
        fb::PieceT{{}, file, 9, 8, fb::DType::U8, {0, 0}, {0, 2}, {3, 1}}})
    state.pieces.push_back(std::make_unique<fb::PieceT>(piece));
  auto load = [&](Executor &executor) {
    loadPieces(executor);
    EXPECT_THAT(readValues(executor, *state.tensor), ElementsAre(1, 4, 7, 2, 5, 7, 3, 6, 7));
  };
  withExecutors(builder, load);
  scratch.write("weights", "longer than before");
  EXPECT_THAT([&] { withExecutors(builder, load); }, refuses(file, "had 9"));
}

} // namespace
} // namespace dtc::test
