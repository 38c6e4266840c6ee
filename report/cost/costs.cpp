#include "report/cost/costs.h"

#include "formats/plan/inlined_program.h"
#include "formats/plan/overhead.h"
#include "formats/plan/shard.h"
#include "report/cost/loader_bytes.h"
#include "report/cost/work.h"

#include <numeric>
#include <set>

namespace dtc {
namespace {

void addCommand(const fb::CommandT &command, int64_t times, const fb::PlanT &plan, Costs &costs) {
  const Work work = Work::of(command, plan);
  const double flops = static_cast<double>(command.flops) * static_cast<double>(times);
  const double bytes = static_cast<double>(work.bytes) * static_cast<double>(times);
  costs.flopsByPhase.at(static_cast<size_t>(command.phase)) +=
      flops * static_cast<double>(costs.ranks);
  if (const auto *launch = command.action.AsLaunch()) {
    Costs::Kernel &kernel = costs.kernels[launch->kernel];
    kernel = {work.kind, work.shape, kernel.launches + times, kernel.flops + flops,
              kernel.bytes + bytes};
    costs.launches += times;
    (plan.kernels[launch->kernel]->body.AsGenerated() ? costs.bytesOutsideLibraries
                                                      : costs.bytesInLibraries) += bytes;
  } else if (command.action.AsCopy()) {
    costs.bytesOutsideLibraries += bytes;
  } else if (const auto *collective = command.action.AsCollective()) {
    Costs::Traffic &traffic = costs.collectives.at(static_cast<size_t>(collective->kind));
    traffic.calls += times;
    traffic.bytes += times * work.bytes;
  }
}

} // namespace

Costs Costs::of(const fb::PlanT &plan, const fb::ProgramT &program) {
  const Mesh mesh = Mesh::of(plan);
  Costs costs{.ranks = mesh.ranks(),
              .plannedBytes = plan.arena_bytes,
              .overheadBytes = dtc::overheadBytes(plan),
              .offloadedBytes = plan.offloaded_bytes};
  // The loader's memory is the host's, which is not what a GPU's figures count.
  if (plan.target->kind == fb::TargetKind::Cpu && !plan.recipe.empty())
    costs.overheadBytes += loaderBytes(Recipe::parse(plan.recipe, "plan").data, plan);
  // States of different owners share their place.
  std::set<std::pair<bool, int64_t>> places;
  for (const auto &state : plan.state) {
    if (!state->tensor->owners.empty() &&
        !places.emplace(state->offloaded, state->tensor->offset).second)
      continue;
    const int64_t bytes = spanOf(*state->tensor, mesh).bytes();
    if (state->role == fb::Role::Copy) {
      (state->offloaded ? costs.offloadedCopyBytes : costs.residentCopyBytes) += bytes;
      continue;
    }
    if (state->offloaded)
      (state->role == fb::Role::Parameter   ? costs.offloadedParameterBytes
       : state->role == fb::Role::Optimizer ? costs.offloadedOptimizerBytes
                                            : costs.offloadedBufferBytes) += bytes;
    if (state->role != fb::Role::Parameter) {
      (state->role == fb::Role::Optimizer ? costs.optimizerBytes : costs.bufferBytes) += bytes;
      continue;
    }
    const int64_t elements = specOf(*state->tensor).elements();
    costs.parameterBytes += bytes;
    costs.parameters += elements;
    costs.trainableParameters += state->trainable ? elements : 0;
  }
  for (const auto &kernel : plan.kernels)
    ++(kernel->body.AsGenerated() ? costs.generatedKernels : costs.libraryKernels);
  costs.kernels.resize(plan.kernels.size());
  const InlinedProgram inlined(plan, program);
  for (const InlinedProgram::Entry &entry : inlined.list())
    addCommand(*entry.command, entry.times, plan, costs);
  return costs;
}

double Costs::flops() const {
  return std::accumulate(flopsByPhase.begin(), flopsByPhase.end(), 0.0);
}

} // namespace dtc
