// damage-plan KIND PLAN OUTPUT: gives a CUDA plan a fault that a wrong compiler could have made,
// and that the plan's own validation cannot see.
#include "formats/plan/commands.h"
#include "formats/plan/plan_file.h"
#include "formats/plan/programs.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

namespace {

using namespace dtc;

fb::ProgramT &trainOf(fb::PlanT &plan) { return const_cast<fb::ProgramT &>(trainingProgram(plan)); }

void editPtx(fb::PlanT &plan, const std::function<void(std::string &)> &edit) {
  std::string text(plan.target->code.begin(), plan.target->code.end());
  edit(text);
  plan.target->code.assign(text.begin(), text.end());
}

void misspellAnOpcode(fb::PlanT &plan) {
  editPtx(plan, [](std::string &text) { text.insert(text.find("\tmul.") + 4, "t"); });
}

void storePastTheArena(fb::PlanT &plan) {
  editPtx(plan, [&](std::string &text) {
    constexpr std::string_view kStore = "st.global";
    for (size_t at = text.find(kStore); at != std::string::npos; at = text.find(kStore, at + 1))
      if (size_t end = text.find(']', at); text.find('+', at) > end)
        text.insert(end, fmt::format("+{}", plan.arena_bytes));
  });
}

/// All of them, because any one may be redundant.
void dropWaitsOn(fb::PlanT &plan, fb::Stream stream) {
  auto drop = [&](Commands &commands) {
    std::erase_if(commands, [&](const auto &command) {
      return command->stream == stream && command->action.AsWait();
    });
  };
  drop(trainOf(plan).commands);
  for (const auto &procedure : plan.procedures)
    drop(procedure->commands);
}

/// All ranks but the first start the step with a collective on one element.
void mismatchCollectives(fb::PlanT &plan) {
  auto &scalars = trainOf(plan).scalars;
  auto &commands = trainOf(plan).commands;
  auto rank =
      std::ranges::find(scalars, "rank.data", [](const auto &scalar) { return scalar->name; });
  if (rank == scalars.end())
    throw std::runtime_error("the step does not read its rank");
  fb::CollectiveT collective;
  collective.dtype = fb::DType::I64;
  const fb::Buffer number((*rank)->offset, sizeof(int64_t), 0);
  collective.transfers.emplace_back(number, number, 1);
  fb::IfT onOtherRanks;
  onOtherRanks.predicate = {(*rank)->offset, 1, 0};
  onOtherRanks.body.emplace_back(std::make_unique<fb::CommandT>())
      ->action.Set(std::move(collective));
  (*commands.insert(commands.begin(), std::make_unique<fb::CommandT>()))
      ->action.Set(std::move(onOtherRanks));
}

} // namespace

int main(int argc, char **argv) {
  const std::map<std::string_view, void (*)(fb::PlanT &)> damages = {
      {"unknown-opcode", misspellAnOpcode},
      {"stray-store", storePastTheArena},
      {"early-kernel", [](fb::PlanT &plan) { dropWaitsOn(plan, fb::Stream::Compute); }},
      {"early-collective", [](fb::PlanT &plan) { dropWaitsOn(plan, fb::Stream::Communication); }},
      {"mismatched-collectives", mismatchCollectives}};
  if (argc != 4 || !damages.contains(argv[1])) {
    fmt::print(stderr, "usage: damage-plan KIND PLAN OUTPUT\n");
    return 2;
  }
  fb::PlanT plan = readPlan(argv[2]);
  damages.at(argv[1])(plan);
  writePlan(plan, argv[3]);
}
