#include "compiler/sharding/mesh.h"

#include "compiler/pass_list.h"
#include "compiler/sharding/passes.h"
#include "compiler/simplify/passes.h"

#include <numeric>

namespace dtc {
namespace {

using Axis = PropagatePlacementsOptions;

/// The axes of a job, the innermost first. They are applied in this order. So weights are split
/// while they still have the model's shapes, and only the shards of a gradient cross the outer
/// axes.
llvm::SmallVector<Axis, 0> axesOf(const Parallelism &parallel) {
  const std::string tensor = dist::kTensorAxis.str(), expert = dist::kExpertAxis.str(),
                    data = dist::kDataAxis.str();
  // The inputs decide the model's ops first, so that split parameters are gathered for them, rather
  // than activations moved.
  const llvm::SmallVector<std::string> byInputs = {"inputs", "sums",         "job-slices", "pins",
                                                   "zero",   "accumulators", "job-results"};
  llvm::SmallVector<std::string> byExperts = byInputs;
  byExperts.insert(byExperts.begin() + 1, "experts");

  // The other four are the factors of `data`. The groups that share state and the groups that share
  // experts are both runs of them, and overlap as far as their sizes allow.
  const int64_t shards = parallel.shardRanks.value_or(parallel.data);
  const int64_t both = std::gcd(shards, parallel.expert);
  return {{.axisName = tensor,
           .ranks = parallel.tensor,
           .inputDim = dist::kNoDim,
           .pins = {tensor},
           .seeds = {"layers", "pins", "zero", "gradients", "sequence"},
           .warns = true},
          {.axisName = expert,
           .ranks = both,
           .zero = parallel.zero,
           .pins = {expert, data},
           .seeds = byExperts},
          {.axisName = data,
           .ranks = shards / both,
           .zero = parallel.zero,
           .pins = {data},
           .seeds = byInputs},
          {.axisName = both > 1 ? "outer_expert" : expert,
           .ranks = parallel.expert / both,
           .pins = {expert},
           .seeds = byExperts},
          {.axisName = "replica",
           .ranks = parallel.data / std::lcm(shards, parallel.expert),
           .seeds = byInputs}};
}

} // namespace

void addShardingPasses(PassList &passes, const Parallelism &parallel) {
  if (parallel.expert > 1)
    passes.addPass(createFindExperts({.warns = true}));
  for (const Axis &axis : axesOf(parallel)) {
    // Every mesh has a data axis, if only of one rank.
    if (axis.ranks == 1 && axis.axisName != dist::kDataAxis)
      continue;
    passes.addPass(createPropagatePlacements(axis));
    passes.addPass(createPartition());
  }
  passes.addPass(createSimplify());
  passes.addPass(createReportCopies());
}

} // namespace dtc
