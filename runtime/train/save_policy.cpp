#include "runtime/train/save_policy.h"

#include "formats/plan/overhead.h"
#include "formats/plan/programs.h"
#include "report/cost/loader_bytes.h"
#include "runtime/device/cpu/host.h"
#include "runtime/run/evaluation.h"

#include <cmath>
#include <fmt/format.h>

namespace dtc {
namespace {

/// Whether every rank can hold its `copyBytes` in host memory besides what it has needed so far.
bool hasRoomForCopy(const Executor &executor, const Recipe &recipe, int64_t copyBytes) {
  /// For the writing thread, and for whatever has not shown in the peak yet.
  constexpr int64_t kMarginBytes = int64_t{16} << 20;
  const fb::PlanT &plan = executor.plan();
  const int64_t measured = cpu::peakResidentBytes() + kMarginBytes;
  // The rest is for the page cache, through which the copy goes, and for other programs.
  int64_t room = cpu::HostShare::among(executor.ranks()).memoryBytes / 4 * 3 - measured;
  // What a plan promises, and what a budget bounds, is the memory of its device.
  if (plan.target->kind == fb::TargetKind::Cpu) {
    const int64_t promised = plan.arena_bytes + kCpuOverheadBytes;
    const std::optional<int64_t> budget = recipe.memory.budget;
    room = std::min(room,
                    budget ? *budget - std::max(measured, promised + loaderBytes(recipe.data, plan))
                           : promised + plan.arena_bytes / 20 - measured);
  }
  return !executor.ranks().any(copyBytes > room);
}

} // namespace

bool SavePolicy::allowsBackground() {
  if (!run_.recipe().save.background)
    return false;
  // Asked once, since later peaks include the copy.
  if (!hasRoom_)
    hasRoom_ = hasRoomForCopy(run_.executor(), run_.recipe(), run_.checkpoints().copyBytes());
  return *hasRoom_;
}

void SavePolicy::restartTimer(Clock::time_point start) {
  using namespace std::chrono_literals;
  const Clock::time_point now = Clock::now();
  // By default, slow saves come less often, so that they take at most a twentieth of the time.
  const Clock::duration usual = std::max<Clock::duration>(5min, 19 * (now - start));
  constexpr int64_t kNever = int64_t{1} << 31;
  const std::optional<int64_t> seconds = run_.recipe().save.everySeconds;
  due_ = now + (seconds ? std::chrono::seconds(std::min(*seconds, kNever)) : usual);
}

void checkBestMetric(const Recipe &recipe, const fb::PlanT &plan) {
  if (!recipe.save.best)
    return;
  if (!recipe.data.validates())
    throw recipe.error("save.best", "the best is chosen on validation data; give data.validation");
  const std::vector<std::string> names = metricNames(*evaluationProgram(plan), recipe.eval);
  if (!std::ranges::count(names, recipe.save.best->metric))
    throw recipe.error("save.best.metric",
                       fmt::format("validation has no metric '{}'; it reports {}",
                                   recipe.save.best->metric, fmt::join(names, ", ")));
}

} // namespace dtc
