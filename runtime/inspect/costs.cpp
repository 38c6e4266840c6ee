#include "runtime/inspect/costs.h"

#include "runtime/data/resources.h"
#include "runtime/plan/overhead.h"
#include "runtime/plan/shard.h"

#include <numeric>
#include <set>

namespace dtc {
namespace {

void addCommands(const std::vector<std::unique_ptr<fb::CommandT>> &commands, int64_t times,
                 const Mesh &mesh, Costs &costs) {
  for (const auto &command : commands) {
    const fb::ActionUnion &action = command->action;
    if (const auto *repeat = action.AsRepeat()) {
      addCommands(repeat->body, times * repeat->count, mesh, costs);
    } else if (const auto *branch = action.AsIf()) {
      addCommands(branch->body, times, mesh, costs);
    } else {
      costs.flopsByPhase.at(static_cast<size_t>(command->phase)) +=
          static_cast<double>(command->flops) * static_cast<double>(times) *
          static_cast<double>(costs.ranks);
    }
    if (action.AsLaunch())
      costs.launches += times;
    if (const auto *collective = action.AsCollective()) {
      Costs::Traffic &traffic = costs.collectives.at(static_cast<size_t>(collective->kind));
      const int64_t parts =
          collective->kind == fb::CollectiveKind::AllReduce ? 1 : mesh.sizes[collective->axis];
      traffic.calls += times;
      for (const fb::Transfer &transfer : collective->transfers)
        traffic.bytes += times * parts * transfer.count() * bytesOf(toDType(collective->dtype));
    }
  }
}

} // namespace

Costs Costs::of(const fb::PlanT &plan) {
  const Mesh mesh = Mesh::of(plan);
  Costs costs{.ranks = mesh.ranks(),
              .plannedBytes = plan.arena_bytes,
              .overheadBytes = dtc::overheadBytes(plan.target->kind, plan),
              .offloadedBytes = plan.offloaded_bytes};
  // The loader's memory is the host's, which is not what a GPU's figures count.
  if (plan.target->kind == "cpu" && !plan.recipe.empty())
    costs.overheadBytes += data::loaderBytes(Recipe::parse(plan.recipe, "plan"), plan);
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
  addCommands(plan.train->commands, 1, mesh, costs);
  return costs;
}

double Costs::flops() const {
  return std::accumulate(flopsByPhase.begin(), flopsByPhase.end(), 0.0);
}

} // namespace dtc
