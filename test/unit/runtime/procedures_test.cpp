// Calls of procedures: what they expand to, and what the validator refuses.
#include "formats/plan/inlined_program.h"
#include "formats/plan/validate.h"
#include "report/inspect.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/support/scratch.h"

#include <nlohmann/json.hpp>

namespace dtc::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// The arena has 1024 bytes. `cell` launches a kernel from its slot 1 to 16 bytes into its slot 2,
/// and the step calls it four times, with slot 1 moving forward and slot 2 backward.
class Procedures : public testing::Test {
protected:
  Procedures() {
    builder.allocate(1024);
    Commands &cell = builder.addProcedure("cell", {32, 48});
    add(cell, builder.launchOf("accumulate", 1))
        .invocations.push_back(std::make_unique<fb::InvocationT>(
            fb::InvocationT{.buffers = {{0, 32, 1}, {16, 32, 2}}, .extent = 4}));
    cell.back()->module_ = "gate";
    cell.back()->flops = 4;
    Commands &body = addRepeat(commands, 4);
    call = &add(body, fb::CallT{.offsets = {0, 976}, .strides = {32, -48}});
    body.back()->module_ = "lstm";
  }

  auto validating() {
    return [this] { validatePlan(plan, "p"); };
  }

  PlanBuilder builder;
  fb::PlanT &plan = builder.plan;
  Commands &commands = trainOf(plan).commands;
  fb::CallT *call = nullptr;
};

TEST_F(Procedures, PlaceTheirBuffersByEachCallAndIteration) {
  // `twice` runs the cell on two neighbouring rows of its slot 1, and moves on itself.
  Commands &twice = builder.addProcedure("twice", {64, 48});
  add(addRepeat(twice, 2), fb::CallT{.offsets = {0, 0}, .slots = {1, 2}, .strides = {32, 0}});
  Commands &body = addRepeat(commands, 2);
  add(body, fb::CallT{.procedure = 1, .offsets = {128, 512}, .strides = {64, 0}});
  body.back()->module_ = "layers.1";
  validatePlan(plan, "p");

  InlinedProgram inlined(plan, trainOf(plan));
  // The second round shows that the buffers have gone back to their first places.
  for (int round = 0; round < 2; ++round) {
    std::vector<std::pair<int64_t, int64_t>> places;
    inlined.forEachPlacement([&](const fb::CommandT &command) {
      const auto &buffers = command.action.AsLaunch()->invocations[0]->buffers;
      places.emplace_back(buffers[0].offset(), buffers[1].offset());
    });
    EXPECT_THAT(places,
                ElementsAre(Pair(0, 992), Pair(32, 944), Pair(64, 896), Pair(96, 848),
                            Pair(128, 528), Pair(160, 528), Pair(192, 528), Pair(224, 528)));
  }
  const std::vector<InlinedProgram::Entry> entries = inlined.list();
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(entries[0].command->module_, "lstm.gate");
  EXPECT_EQ(entries[1].command->module_, "layers.1.gate");
  EXPECT_EQ(entries[1].times, 4);
}

TEST_F(Procedures, TakeTheEventsOfTheirCall) {
  Commands &cell = plan.procedures[0]->commands;
  add(cell, fb::WaitT{.event = 1});
  call->events = {7};
  EXPECT_THAT(validating(), refuses("2 events"));
  call->events = {7, 9};
  validatePlan(plan, "p");
  const InlinedProgram inlined(plan, trainOf(plan));
  EXPECT_EQ(bodyOf(*inlined.commands()[0])->back()->action.AsWait()->event, 9);
}

TEST_F(Procedures, AreCountedInReports) {
  const auto facts = nlohmann::json::parse(inspectAsJson(plan));
  EXPECT_EQ(facts["launches_per_step"], 4);
  EXPECT_EQ(facts["flops_per_step"], 16);
  EXPECT_EQ(facts["bytes_outside_libraries"], 4 * 64);
}

TEST_F(Procedures, MustStayInsideTheArenaInEveryIteration) {
  EXPECT_NO_THROW(validating()());
  const fb::CallT intact = *call;
  for (const fb::CallT &damaged : std::initializer_list<fb::CallT>{
           {.offsets = {0, 977}, .strides = {32, -48}},
           {.offsets = {0, 143}, .strides = {32, -48}},
           {.offsets = {0, 976}, .strides = {32, 1}},
           {.offsets = {0, 976}, .strides = {32, INT64_MIN}},
           {.offsets = {0, INT64_MAX}, .strides = {32, INT64_MAX / 3}}}) {
    *call = damaged;
    EXPECT_THAT(validating(), refuses("train, command 0, command 0", "slot 2 has 48 bytes"));
  }
  *call = intact;
  add(commands, fb::CallT(intact));
  EXPECT_THAT(validating(), refuses("train, command 1", "stride outside a loop"));
}

TEST_F(Procedures, MustStayInsideTheirSlots) {
  std::vector<fb::Slot> &slots = plan.procedures[0]->slots;
  slots[1] = {47, false};
  EXPECT_THAT(validating(), refuses("procedure 'cell', command 0", "outside their slot"));
  slots[1] = {48, true};
  EXPECT_THAT(validating(), refuses("slot 2 lies in the other memory"));
  slots.pop_back();
  EXPECT_THAT(validating(), refuses("slot 2 does not exist"));
  slots.assign(3, {48, false});
  EXPECT_THAT(validating(), refuses("the procedure's 3 slots"));
  slots.pop_back();
  call->slots = {0, 1};
  EXPECT_THAT(validating(), refuses("slot 1 does not exist"));
}

TEST_F(Procedures, MustBeAlignedOnAGpu) {
  call->strides[0] = 40;
  EXPECT_NO_THROW(validating()());
  plan.target->kind = fb::TargetKind::Cuda;
  plan.kernels[0]->body.Set(
      fb::GeneratedT{.grain = 1, .threads = 32, .buffers = 2, .max_invocations = 1});
  EXPECT_THAT(validating(), refuses("not aligned"));
  call->strides[0] = 32;
  EXPECT_NO_THROW(validating()());
  call->offsets[0] = 8;
  EXPECT_THAT(validating(), refuses("not aligned"));
}

TEST_F(Procedures, MustKeepTheSidesOfACollectiveApartInEveryIteration) {
  add(plan.procedures[0]->commands, fb::CollectiveT{.kind = fb::CollectiveKind::AllGather,
                                                    .dtype = fb::DType::F32,
                                                    .transfers = {{{0, 32, 1}, {0, 32, 2}, 8}}});
  EXPECT_NO_THROW(validating()());
  // They meet at 64, in the third iteration only.
  call->offsets[1] = 160;
  EXPECT_THAT(validating(), refuses("overlap"));
}

TEST_F(Procedures, MustNotRecurse) {
  add(plan.procedures[0]->commands, fb::CallT{.offsets = {0, 0}, .slots = {1, 2}});
  EXPECT_THAT(validating(), refuses("procedure 'cell', command 1", "recurse"));
}

TEST_F(Procedures, MustNotExpandWithoutBound) {
  // Each procedure calls the one before it twice.
  add(builder.addProcedure("leaf", {}), fb::SignalT{});
  for (int callee = 1; callee < 40; ++callee) {
    Commands &doubling = builder.addProcedure("doubling", {});
    add(doubling, fb::CallT{.procedure = callee});
    add(doubling, fb::CallT{.procedure = callee});
  }
  EXPECT_THAT(validating(), refuses("too many commands"));
  plan.procedures.resize(2);
  for (int callee = 1; callee < 100; ++callee)
    add(builder.addProcedure("chain", {}), fb::CallT{.procedure = callee});
  EXPECT_THAT(validating(), refuses("nested too deeply"));
}

} // namespace
} // namespace dtc::test
