#include "report/inspect.h"

#include "formats/plan/programs.h"
#include "formats/plan/target_kind.h"
#include "report/cost/costs.h"
#include "report/cost/estimate.h"
#include "report/cost/slow_paths.h"
#include "report/cost/work.h"
#include "support/text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace dtc {
namespace {

using nlohmann::ordered_json;

ordered_json integerIfItFits(double value) {
  return value < 0x1p63 ? ordered_json(static_cast<int64_t>(value)) : ordered_json(value);
}

std::string formatSeconds(double seconds) {
  return seconds < 1 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.1f} s", seconds);
}

Hardware hardwareOf(const fb::PlanT &plan, const HardwareNames &assumed) {
  return Hardware::choose(plan.target->kind, plan.target->architecture, assumed);
}

ordered_json estimatesAsJson(const fb::PlanT &plan, const Hardware &hardware) {
  const StepEstimate step = StepEstimate::of(plan, trainingProgram(plan), hardware);
  return {{"device", hardware.device.name},
          {"network", hardware.network.name},
          {"step_seconds", step.seconds},
          {"compute_seconds", step.compute},
          {"communication_seconds", step.communication},
          {"exposed_communication_seconds", step.exposedCommunication},
          {"exposed_offload_seconds", step.exposedOffload},
          {"bytes_sent", integerIfItFits(step.bytesSent)},
          {"bytes_offloaded", integerIfItFits(step.bytesOffloaded)}};
}

ordered_json slowPathsAsJson(const fb::PlanT &plan, const Hardware &hardware) {
  ordered_json paths = ordered_json::array();
  for (const SlowPathCost &path : SlowPathCost::of(plan, hardware))
    paths.push_back({{"cause", path.cause},
                     {"module", path.module},
                     {"source", path.source},
                     {"seconds", path.seconds}});
  return paths;
}

/// The kernels that a training step launches.
ordered_json kernelsAsJson(const fb::PlanT &plan, const Costs &costs) {
  ordered_json list = ordered_json::array();
  for (size_t i = 0; i < costs.kernels.size(); ++i)
    if (const Costs::Kernel &kernel = costs.kernels[i]; kernel.launches > 0)
      list.push_back({{"name", plan.kernels[i]->name},
                      {"kind", kernel.kind},
                      {"shape", kernel.shape},
                      {"launches", kernel.launches},
                      {"flops", integerIfItFits(kernel.flops)},
                      {"bytes", integerIfItFits(kernel.bytes)}});
  return list;
}

ordered_json programsAsJson(const fb::PlanT &plan, const Hardware &hardware) {
  ordered_json list = ordered_json::array();
  for (const auto &program : plan.programs) {
    const Costs costs = Costs::of(plan, *program);
    list.push_back({{"name", program->name},
                    {"kind", nameOf(program->kind)},
                    {"batch_size", program->batch_size},
                    {"flops", integerIfItFits(costs.flops())},
                    {"launches", costs.launches},
                    {"estimated_seconds", StepEstimate::of(plan, *program, hardware).seconds}});
  }
  return list;
}

std::string formatManyBytes(double bytes) {
  return formatBytes(static_cast<int64_t>(std::min(bytes, 0x1p62)));
}

} // namespace

std::string inspectAsText(const fb::PlanT &plan, const HardwareNames &assumed) {
  const fb::ProgramT &train = trainingProgram(plan);
  const Costs costs = Costs::of(plan, train);
  std::string text;
  auto row = [&](std::string_view label, const auto &value) {
    text += fmt::format("{:<28}{}\n", label, value);
  };
  auto flops = [&](fb::Phase phase) { return formatCount(costs.flopsOf(phase)); };

  std::vector<std::string> axes;
  axes.reserve(plan.mesh.size());
  for (const auto &axis : plan.mesh)
    axes.push_back(fmt::format("{} = {}", axis->name, axis->size));
  row("Target", fmt::format("{} ({})", nameOf(plan.target->kind), plan.target->architecture));
  row("Ranks", axes.empty() ? "1" : fmt::format("{} ({})", costs.ranks, fmt::join(axes, ", ")));
  row("Batch size", train.batch_size);
  if (train.micro_batches > 1)
    row("Micro-batches", train.micro_batches);
  row("Parameters", fmt::format("{} ({} trained)", costs.parameters, costs.trainableParameters));

  text += '\n';
  auto memory = [&](std::string_view label, int64_t all, int64_t parameters, int64_t optimizer,
                    int64_t buffers) {
    row(label, formatBytes(all));
    row("  parameters", formatBytes(parameters));
    row("  optimizer state", formatBytes(optimizer));
    row("  buffers and constants", formatBytes(buffers));
    row("  activations, gradients", formatBytes(all - parameters - optimizer - buffers));
  };
  memory("Memory per rank", costs.plannedBytes,
         costs.parameterBytes - costs.offloadedParameterBytes + costs.residentCopyBytes,
         costs.optimizerBytes - costs.offloadedOptimizerBytes,
         costs.bufferBytes - costs.offloadedBufferBytes);
  row("  most in use at once", formatBytes(plan.live_bytes));
  row("Overhead per rank", "up to " + formatBytes(costs.overheadBytes) + " more");
  if (costs.offloadedBytes > 0)
    memory("Offloaded per rank", costs.offloadedBytes,
           costs.offloadedParameterBytes + costs.offloadedCopyBytes, costs.offloadedOptimizerBytes,
           costs.offloadedBufferBytes);

  text += '\n';
  row("FLOPs per step, all ranks", formatCount(costs.flops()));
  row("  forward", flops(fb::Phase::Forward));
  row("  recomputed", flops(fb::Phase::Recompute));
  row("  backward", flops(fb::Phase::Backward));
  row("  update", flops(fb::Phase::Update));

  text += '\n';
  row("Kernels", fmt::format("{} ({} generated, {} from libraries)", plan.kernels.size(),
                             costs.generatedKernels, costs.libraryKernels));
  row("Launches per step", costs.launches);
  row("Memory traffic per step",
      formatManyBytes(costs.bytesInLibraries + costs.bytesOutsideLibraries));
  row("  outside the libraries", formatManyBytes(costs.bytesOutsideLibraries));

  text += '\n';
  int64_t calls = 0;
  for (const Costs::Traffic &traffic : costs.collectives)
    calls += traffic.calls;
  row("Collectives per step", calls);
  for (const Costs::Traffic &traffic : costs.collectives)
    if (traffic.calls > 0)
      row(fmt::format("  {}", traffic.name),
          fmt::format("{} ({})", traffic.calls, formatBytes(traffic.bytes)));

  const Hardware hardware = hardwareOf(plan, assumed);
  const StepEstimate step = StepEstimate::of(plan, train, hardware);
  text += fmt::format("\nEstimates, not measurements, for {}{}\n", hardware.device.name,
                      costs.ranks > hardware.device.ranksPerHost
                          ? fmt::format(" and {}", hardware.network.name)
                          : "");
  row("Step time", formatSeconds(step.seconds));
  row("  computing", formatSeconds(step.compute));
  row("  exposed communication", fmt::format("{} of {}", formatSeconds(step.exposedCommunication),
                                             formatSeconds(step.communication)));
  if (costs.offloadedBytes > 0)
    row("  exposed offload", formatSeconds(step.exposedOffload));
  row("Bytes sent per rank", formatManyBytes(step.bytesSent));
  if (plan.target->kind == fb::TargetKind::Cuda) {
    const std::vector<SlowPathCost> paths = SlowPathCost::of(plan, hardware);
    row("Slow paths", paths.size());
    for (const SlowPathCost &path : paths)
      text += fmt::format("  {}\n", path.describe(step.seconds));
  }

  const std::vector<const fb::ProgramT *> all = programsOf(plan, fb::ProgramKind::Train);
  if (all.size() > 1) {
    text += fmt::format("\nTraining programs; the step above is '{}'\n", train.name);
    for (const fb::ProgramT *program : all) {
      const Costs own = Costs::of(plan, *program);
      row("  " + program->name,
          fmt::format("batch {}, {} FLOPs, {} launches, an estimated {}", program->batch_size,
                      formatCount(own.flops()), own.launches,
                      formatSeconds(StepEstimate::of(plan, *program, hardware).seconds)));
    }
  }
  return text;
}

std::string inspectAsJson(const fb::PlanT &plan, const HardwareNames &assumed) {
  const fb::ProgramT &train = trainingProgram(plan);
  const Costs costs = Costs::of(plan, train);
  auto perRank = [&](int64_t value) { return std::vector<int64_t>(costs.ranks, value); };
  ordered_json mesh = ordered_json::object(), calls, bytes;
  for (const auto &axis : plan.mesh)
    mesh[axis->name] = axis->size;
  for (const Costs::Traffic &traffic : costs.collectives) {
    calls[traffic.name] = traffic.calls;
    bytes[traffic.name] = traffic.bytes;
  }
  const ordered_json report = {
      {"compiler_version", plan.compiler_version},
      {"target", nameOf(plan.target->kind)},
      {"architecture", plan.target->architecture},
      {"ranks", costs.ranks},
      {"mesh", mesh},
      {"batch_size", train.batch_size},
      {"micro_batches", train.micro_batches},
      {"parameters", costs.parameters},
      {"trainable_parameters", costs.trainableParameters},
      {"planned_bytes", perRank(costs.plannedBytes)},
      {"live_bytes", perRank(plan.live_bytes)},
      {"overhead_bytes", perRank(costs.overheadBytes)},
      {"offloaded_bytes", perRank(costs.offloadedBytes)},
      {"parameter_bytes", perRank(costs.parameterBytes)},
      {"optimizer_bytes", perRank(costs.optimizerBytes)},
      {"flops_per_step", integerIfItFits(costs.flops())},
      {"recomputed_flops", integerIfItFits(costs.flopsOf(fb::Phase::Recompute))},
      {"kernels", plan.kernels.size()},
      {"launches_per_step", costs.launches},
      {"bytes_in_libraries", integerIfItFits(costs.bytesInLibraries)},
      {"bytes_outside_libraries", integerIfItFits(costs.bytesOutsideLibraries)},
      {"by_kernel", kernelsAsJson(plan, costs)},
      {"programs", programsAsJson(plan, hardwareOf(plan, assumed))},
      {"collectives", calls},
      {"collective_bytes", bytes},
      {"slow_paths", slowPathsAsJson(plan, hardwareOf(plan, assumed))},
      {"estimates", estimatesAsJson(plan, hardwareOf(plan, assumed))}};
  return report.dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

} // namespace dtc
