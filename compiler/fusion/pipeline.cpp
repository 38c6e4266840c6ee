#include "compiler/fusion/pipeline.h"

#include "compiler/fusion/passes.h"
#include "compiler/structure/passes.h"

namespace dtc::fusion {

void addPasses(PassList &passes, Options options) {
  // First, so that attention reads its slices by strides.
  passes.addPass(createMergeSiblings());
  if (options.fusesAttention)
    passes.addPass(createFormAttention({.deterministic = options.isDeterministic}));
  passes.addPass(createExpandAttention());
  passes.addPass(createFormConvolutions({.tf32 = options.tf32}));
  passes.addPass(createFormDecompositions());
  passes.addPass(createExpandPrimitives({.mixedPrecision = options.isMixed}));
  // After all that makes products, so that none is left out.
  passes.addPass(createPadProducts({.tf32 = options.tf32}));
  // Before the loops, which would copy the views that strides can describe.
  passes.addPass(createFormMatmuls({.tf32 = options.tf32}));
  passes.addPass(createSplitScatters());
  passes.addPass(createSplitReductions());
  passes.addPass(createShiftVariances());
  passes.addPass(createRotateCalls());
  passes.addPass(createFuseLoops());
  // What follows orders and places single kernels, across the borders of blocks.
  passes.addPass(createInlineCalls());
  if (options.batchesCalls)
    passes.addPass(createBatchCalls());
}

} // namespace dtc::fusion
