#include "compiler/sharding/seeds/seeds.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

using enum Seed::Reach;

bool isBackward(Operation *op) { return graph::phaseOf(op) == graph::Phase::Backward; }

/// Linear ops work on partial sums, so the gradients of a tied weight are added before they travel.
void deferSums(Propagation &step) {
  step.solver.deferReductions([&](Operation *op) { return !step.followsState(op); });
}

/// The same for gradients alone. Between micro-batches, the deferred quotient of a metric would
/// have to wait for its divisor.
void deferSumsOfGradients(Propagation &step) { step.solver.deferReductions(isBackward); }

/// Some gradients, such as an embedding's, meet their split weights only in the update.
void splitGradientsForUpdate(Propagation &step) { step.solver.pullSplits(isBackward); }

constexpr Seed kSeeds[] = {
    {"inputs", splitInputs, Model},
    {"input-runs", splitInputsIntoRuns, Model},
    {"experts", splitByExpert, Model},
    {"sums", deferSums, None},
    {"gradient-sums", deferSumsOfGradients, None},
    {"layers", splitLayers, Update},
    {"gradients", splitGradientsForUpdate, Update},
    {"sequence", splitSequence, None},
    {"pins", placePinnedState, Update},
    {"zero", placeStateByStage, Update},
    {"accumulators", splitAccumulators, Update},
    {"job-slices", moveJobsInSlices, None},
    {"job-results", sendOnlyNeededEntries, None},
};

} // namespace

const Seed *findSeed(StringRef name) {
  const Seed *found = std::ranges::find(kSeeds, name, &Seed::name);
  return found == std::end(kSeeds) ? nullptr : found;
}

} // namespace dtc
