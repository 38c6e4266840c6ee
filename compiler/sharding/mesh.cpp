#include "compiler/sharding/mesh.h"

#include "compiler/sharding/passes.h"
#include "compiler/simplify/passes.h"

#include <numeric>

namespace dtc {
namespace {

/// The factors of `parallel.data`, the innermost first. Groups that share state and groups that
/// share experts are both runs of axes, and overlap as far as their sizes allow.
llvm::SmallVector<PropagatePlacementsOptions> axesOfRows(const Parallelism &parallel) {
  int64_t shards = parallel.shardRanks.value_or(parallel.data);
  int64_t both = std::gcd(shards, parallel.expert);
  llvm::SmallVector<PropagatePlacementsOptions> axes = {
      {.axisName = dist::kExpertAxis.str(), .ranks = both, .experts = true},
      {.axisName = dist::kDataAxis.str(), .ranks = shards / both},
      {.axisName = both > 1 ? "outer_expert" : dist::kExpertAxis.str(),
       .ranks = parallel.expert / both,
       .experts = true,
       .replicas = true},
      {.axisName = "replica",
       .ranks = parallel.data / std::lcm(shards, parallel.expert),
       .replicas = true}};
  llvm::erase_if(axes, [](const PropagatePlacementsOptions &axis) {
    return axis.ranks == 1 && axis.axisName != dist::kDataAxis;
  });
  return axes;
}

} // namespace

void addShardingPasses(mlir::OpPassManager &passes, const Parallelism &parallel) {
  if (parallel.expert > 1)
    passes.addPass(createFindExperts());
  // Weights are split first, while they still have the model's shapes. ZeRO takes any shape.
  if (parallel.tensor > 1) {
    passes.addPass(createSplitWeights({.ranks = parallel.tensor}));
    passes.addPass(createPartition());
  }
  // A gradient is scattered along the inner axes first, so only its shards cross the outer ones.
  for (PropagatePlacementsOptions axis : axesOfRows(parallel)) {
    axis.zero = parallel.zero;
    passes.addPass(createPropagatePlacements(axis));
    passes.addPass(createPartition());
  }
  passes.addPass(createSimplify());
  passes.addPass(createReportCopies());
}

} // namespace dtc
