#include "runtime/inspect/slow_paths.h"

#include "runtime/inspect/estimate.h"

#include <algorithm>
#include <fmt/format.h>

namespace dtc {

std::vector<SlowPathCost> SlowPathCost::of(const fb::PlanT &plan, const Hardware &hardware) {
  const DeviceModel &device = hardware.device;
  std::vector<SlowPathCost> all;
  all.reserve(plan.slow_paths.size());
  for (const auto &path : plan.slow_paths)
    all.push_back({path->cause, path->module_, path->source,
                   static_cast<double>(path->bytes) / device.memoryBytesPerSecond +
                       static_cast<double>(path->flops) / device.half +
                       static_cast<double>(path->launches) * device.launch});
  std::ranges::stable_sort(all, std::greater(), &SlowPathCost::seconds);
  return all;
}

std::string SlowPathCost::describe(double stepSeconds) const {
  return fmt::format("{}{}{}; that is an estimated {:.3g} ms of a step's {:.3g}",
                     source.empty() ? "" : source + ": ",
                     module.empty() ? "" : fmt::format("in '{}', ", module), cause,
                     std::min(seconds, stepSeconds) * 1e3, stepSeconds * 1e3);
}

std::vector<std::string> warnOfSlowPaths(const fb::PlanT &plan) {
  constexpr double kLeastShare = 0.01, kLeastSeconds = 1e-4;
  const Hardware hardware = Hardware::choose(plan.target->kind, plan.target->architecture);
  const std::vector<SlowPathCost> paths = SlowPathCost::of(plan, hardware);
  const double step = paths.empty() ? 0 : StepEstimate::of(plan, hardware).seconds;
  std::vector<std::string> lines;
  for (const SlowPathCost &path : paths)
    if (path.seconds >= std::max(kLeastShare * step, kLeastSeconds))
      lines.push_back(path.describe(step));
  return lines;
}

} // namespace dtc
