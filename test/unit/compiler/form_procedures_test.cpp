#include "compiler/emit/form_procedures.h"

#include "formats/plan/inlined_program.h"

#include <gmock/gmock.h>
#include <random>

namespace dtc {
namespace {

using testing::ElementsAre;

class FormProcedures : public testing::Test {
protected:
  template <typename Action>
  static void add(Commands &list, Action action, const std::string &module = "") {
    fb::CommandT &command = *list.emplace_back(std::make_unique<fb::CommandT>());
    command.action.Set(std::move(action));
    command.module_ = module;
  }

  static fb::CopyT copy(int64_t source, int64_t target, int64_t bytes = 64) {
    return {.source = {source, bytes, 0}, .target = {target, bytes, 0}};
  }

  /// The program as it would be stored if it had no calls.
  std::string inlinedBytes() const {
    const InlinedProgram inlined(plan, program);
    fb::ProgramT flat;
    for (const auto &command : inlined.commands())
      flat.commands.push_back(std::make_unique<fb::CommandT>(*command));
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(fb::Program::Pack(builder, &flat));
    return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
  }

  void form(const std::set<std::string, std::less<>> &blocks) {
    const std::string before = inlinedBytes();
    formProcedures(plan, blocks);
    EXPECT_TRUE(inlinedBytes() == before);
  }

  fb::PlanT plan;
  fb::ProgramT &program = *plan.programs.emplace_back(std::make_unique<fb::ProgramT>());
  Commands &commands = program.commands;
};

TEST_F(FormProcedures, GivesBuffersThatMoveTogetherOneSlot) {
  for (int layer = 0; layer < 3; ++layer) {
    const std::string block = "layers." + std::to_string(layer);
    add(commands, copy(1024 * layer, 9000 - 64 * layer), block + ".fc");
    add(commands, fb::SignalT{.event = 5 + layer});
    add(commands, copy(8000, 1024 * layer + 512), block);
  }
  add(commands, copy(0, 64), "layers.2x");
  form({"layers.0", "layers.1", "layers.2"});

  ASSERT_EQ(plan.procedures.size(), 1);
  ASSERT_EQ(commands.size(), 4);
  const fb::ProcedureT &procedure = *plan.procedures[0];
  EXPECT_EQ(procedure.commands[0]->module_, "fc");
  EXPECT_EQ(procedure.slots[0].bytes(), 512 + 64);
  EXPECT_EQ(commands[2]->module_, "layers.2");
  EXPECT_THAT(commands[2]->action.AsCall()->offsets, ElementsAre(2048, 8872));
  EXPECT_THAT(commands[2]->action.AsCall()->events, ElementsAre(7));
}

TEST_F(FormProcedures, LeavesBlocksThatDifferAlone) {
  for (int layer = 0; layer < 2; ++layer) {
    const std::string block = "layers." + std::to_string(layer);
    add(commands, copy(0, 128), block);
    add(commands, copy(0, 128, 32 + layer), block);
  }
  form({"layers.0", "layers.1"});
  EXPECT_TRUE(plan.procedures.empty());
}

TEST_F(FormProcedures, FindsTheLongestPeriodOutsideBlocks) {
  add(commands, copy(0, 64, 1));
  for (int layer = 0; layer < 4; ++layer)
    for (const int64_t bytes : {8, 16, 8, 16, 32})
      add(commands, copy(0, 1024 * layer + bytes, bytes));
  form({});
  ASSERT_EQ(plan.procedures.size(), 1);
  EXPECT_EQ(plan.procedures[0]->commands.size(), 5);
  EXPECT_EQ(commands.size(), 1 + 4);
}

TEST_F(FormProcedures, KeepsAnyCommandsExactly) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): a test must repeat.
  auto below = [&](int end) { return static_cast<int>(random() % end); };
  auto fill = [&](Commands &list) {
    for (int run = 0; run < 300; ++run) {
      const std::string module = std::array{"", "a.0", "a.1", "a.1.b"}[below(4)];
      for (int i = below(4); i > 0; --i)
        if (const int kind = below(4); kind == 0)
          add(list, fb::WaitT{.event = below(3)});
        else if (kind == 1)
          add(list, fb::SwapInT{.source = {64 * below(2), 64, 0}, .target = {64 * below(2), 64, 0}},
              module);
        else
          add(list, copy(64 * below(3), 64 * below(3)), module);
    }
  };
  fill(commands);
  fb::RepeatT repeat;
  fill(repeat.body);
  add(commands, std::move(repeat));
  fill(commands);
  form({"a.0", "a.1"});
  EXPECT_GT(plan.procedures.size(), 10);
}

} // namespace
} // namespace dtc
