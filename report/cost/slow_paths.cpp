#include "report/cost/slow_paths.h"

#include "formats/plan/programs.h"
#include "formats/plan/slow_product.h"
#include "report/cost/estimate.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>

namespace dtc {
namespace {

/// Each cause once, at the place where it costs most.
class SlowProducts {
public:
  SlowProducts(const fb::PlanT &plan, const fb::ProgramT &program, const DeviceModel &device)
      : device_(device), program_(plan, program) {
    // As in the estimate of a step, conditional work takes no time.
    for (const auto &[command, times, isConditional] : program_.list())
      if (const auto *launch = command->action.AsLaunch())
        if (const auto *matmul = plan.kernels[launch->kernel]->body.AsMatmul())
          add(*command, *matmul, isConditional ? 0 : times);
  }

  void appendTo(std::vector<SlowPathCost> &all) const {
    for (const auto &[cause, found] : byCause_)
      all.push_back({cause, found.worst->module_, found.worst->source, found.seconds});
  }

private:
  void add(const fb::CommandT &command, const fb::MatmulT &matmul, int64_t times) {
    const std::optional<SlowProduct> slow = whyProductIsSlow(matmul);
    if (!slow)
      return;
    // Full precision is set against TF32, the smallest step away from it. Either way, about the
    // rate of f32 is left.
    const bool isWide = matmul.tf32 || slow->cause == SlowProduct::Cause::FullPrecision;
    Found &found =
        byCause_["a product runs without the fast tensor-core kernels, because " + slow->reason];
    found.seconds += static_cast<double>(command.flops) * static_cast<double>(times) *
                     (1 / device_.f32 - 1 / (isWide ? device_.tf32 : device_.half));
    if (found.worst == nullptr || command.flops > found.worst->flops)
      found.worst = &command;
  }

  struct Found {
    const fb::CommandT *worst = nullptr;
    double seconds = 0;
  };

  const DeviceModel &device_;
  InlinedProgram program_;
  std::map<std::string, Found> byCause_;
};

} // namespace

std::vector<SlowPathCost> SlowPathCost::of(const fb::PlanT &plan, const Hardware &hardware) {
  const DeviceModel &device = hardware.device;
  std::vector<SlowPathCost> all;
  all.reserve(plan.slow_paths.size());
  for (const auto &path : plan.slow_paths)
    all.push_back({path->cause, path->module_, path->source,
                   static_cast<double>(path->bytes) / device.memoryBytesPerSecond +
                       static_cast<double>(path->flops) / device.half +
                       static_cast<double>(path->launches) * device.launch()});
  if (plan.target->kind == fb::TargetKind::Cuda)
    for (const fb::ProgramT *program : programsOf(plan, fb::ProgramKind::Train))
      SlowProducts(plan, *program, device).appendTo(all);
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
