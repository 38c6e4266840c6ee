#include "test/unit/runtime/twin_plans.h"

#include "formats/plan/traffic.h"
#include "formats/plan/validate.h"
#include "runtime/executor/tensors.h"

#include <random>

namespace dtc::test {
namespace {

void padTo(int64_t alignment, fb::PlanT &plan) {
  plan.arena_bytes = (plan.arena_bytes + alignment - 1) / alignment * alignment;
}

} // namespace

fb::Span TwinPlans::addBuffer(DType dtype, int64_t elements) {
  padTo(16, plan);
  return spanOf(*addState(std::to_string(plan.state.size()), {dtype, {elements}}).tensor);
}

void TwinPlans::retarget(int64_t workspaceBytes) {
  plan.target = std::make_unique<fb::TargetT>(fb::TargetT{{}, fb::TargetKind::Cuda, "sm_80"});
  padTo(256, plan);
  plan.workspace = std::make_unique<fb::Span>(allocate(workspaceBytes));
  padTo(256, plan);
  plan.staging = std::make_unique<fb::Span>(allocate(stagingBytes(plan)));
}

std::vector<std::vector<double>> TwinPlans::run(Group &ranks) const {
  validatePlan(plan, "plan");
  Executor executor(plan, ranks, {.threads = 1, .poisonArena = true});
  std::mt19937 random(ranks.rank());
  std::vector<std::vector<double>> results;
  for (int64_t step = 1; step <= 3; ++step) {
    for (const auto &state : plan.state) {
      const fb::DType dtype = state->tensor->dtype;
      const int least = dtype == fb::DType::Bool || dtype == fb::DType::U8 ? 0 : -3;
      std::uniform_int_distribution<int> draw(least, dtype == fb::DType::Bool ? 1 : 3);
      std::vector<double> values(specOf(*state->tensor).elements());
      for (double &value : values)
        value = draw(random);
      writeValues(executor, *state->tensor, values);
    }
    executor.run(trainOf(plan), {.step = step});
    for (const auto &state : plan.state)
      results.push_back(readValues(executor, *state->tensor));
  }
  return results;
}

} // namespace dtc::test
