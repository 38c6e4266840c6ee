#include "runtime/train/profiler.h"

#include "runtime/device/cpu/ceilings.h"

#include <cstring>
#include <unordered_map>

namespace dtc {
namespace {

/// Each rank's `values`, which are equally many.
template <typename T>
std::vector<std::vector<T>> gatherAll(Group &ranks, const std::vector<T> &values) {
  std::vector<std::vector<T>> all;
  for (const std::string &bytes :
       ranks.gather({reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)}))
    std::memcpy(all.emplace_back(values.size()).data(), bytes.data(), bytes.size());
  return all;
}

DeviceModel measureCpu(Group &ranks, std::optional<int> threads, std::optional<int64_t> mostBytes) {
  DeviceModel mean{.name = "measured"};
  for (const auto &rank :
       gatherAll(ranks, std::vector{cpu::Ceilings::measure(ranks, threads, mostBytes)})) {
    mean.f32 += rank.front().flopsPerSecond / ranks.size();
    mean.memoryBytesPerSecond += rank.front().bytesPerSecond / ranks.size();
  }
  mean.tf32 = mean.half = mean.f32;
  return mean;
}

} // namespace

Profiler::Profiler(const fb::PlanT &plan, Group &ranks, std::optional<int> threads,
                   bool hasBudget) {
  if (plan.target->kind == fb::TargetKind::Cpu)
    profile_.ceilings =
        measureCpu(ranks, threads, hasBudget ? std::optional(plan.arena_bytes) : std::nullopt);
}

void Profiler::begin(Executor &executor) {
  executor_ = &executor;
  profile_.device = executor.device().description();
  if (const fb::TargetT &target = *executor.plan().target; target.kind != fb::TargetKind::Cpu)
    profile_.ceilings = Hardware::choose(target.kind, target.architecture,
                                         {.device = deviceSoldAs(profile_.device)})
                            .device;
  executor.ranks().barrier();
  executor.beginTiming();
}

void Profiler::add(const StepReport &report) {
  if (!executor_)
    return;
  ++profile_.steps;
  stepSeconds_ += report.seconds;
  dataSeconds_ += report.dataSeconds;
}

std::optional<Profile> Profiler::finish() {
  if (!executor_)
    return std::nullopt;
  Executor &executor = *std::exchange(executor_, nullptr);
  const std::vector<const fb::CommandT *> commands = executor.trainingCommands();
  std::unordered_map<const fb::CommandT *, Profile::Timing> totals;
  for (const TimedCommand &timed : executor.endTiming()) {
    Profile::Timing &total = totals[timed.command];
    total = {total.calls + 1, total.seconds + timed.end - timed.begin};
  }
  if (profile_.steps == 0)
    return std::nullopt;

  const auto steps = static_cast<double>(profile_.steps);
  std::vector<Profile::Timing> means;
  means.reserve(commands.size());
  for (const fb::CommandT *command : commands)
    means.push_back({totals[command].calls / steps, totals[command].seconds / steps});
  Group &ranks = executor.ranks();
  auto tallies = gatherAll(ranks, means);
  const auto times = gatherAll(ranks, std::vector{stepSeconds_ / steps, dataSeconds_ / steps});
  if (ranks.rank() != 0)
    return std::nullopt;
  std::vector<Profile::Measurement> measurements;
  measurements.reserve(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank)
    measurements.push_back({times[rank][0], times[rank][1], std::move(tallies[rank])});
  profile_.add(executor.plan(), commands, measurements);
  return profile_;
}

} // namespace dtc
