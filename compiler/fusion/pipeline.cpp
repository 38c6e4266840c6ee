#include "compiler/fusion/pipeline.h"

#include "compiler/fusion/passes.h"

namespace dtc::fusion {

void addPasses(mlir::OpPassManager &passes, Target target) {
  // A row takes one block, and a large GPU runs about this many at once.
  constexpr int64_t kGpuRows = 512;
  // What the memory moves in the time of a launch: 3 us on a GPU, and 1 us on a few cores.
  constexpr int64_t kGpuLaunchBytes = 4 << 20, kCpuLaunchBytes = 32 << 10;
  // First, so that attention reads its slices by strides.
  passes.addPass(
      createMergeSiblings({.launchBytes = target.isGpu ? kGpuLaunchBytes : kCpuLaunchBytes}));
  if (target.fusesAttention)
    passes.addPass(createFormAttention(
        {.capability = target.capability, .deterministic = target.isDeterministic}));
  passes.addPass(createExpandAttention());
  if (target.isGpu || target.correlates)
    passes.addPass(createFormConvolutions({.cudnn = target.isGpu, .tf32 = target.tf32}));
  passes.addPass(createFormDecompositions({.gpu = target.isGpu}));
  // Under mixed precision, what is left in f32 cannot use tensor cores. If it takes less time than
  // a launch, it had better share a generated kernel with its neighbours.
  constexpr int64_t kTinyFlops = 1 << 20;
  passes.addPass(
      createExpandPrimitives({.tinyFlops = target.isGpu && target.isMixed ? kTinyFlops : 0}));
  // After all that makes products, so that none is left out.
  if (target.isGpu)
    passes.addPass(createPadProducts({.tf32 = target.tf32}));
  // Before the loops, which would copy the views that strides can describe.
  passes.addPass(createFormMatmuls({.cublas = target.isGpu, .tf32 = target.isGpu && target.tf32}));
  if (target.isGpu)
    passes.addPass(createSplitScatters());
  passes.addPass(target.isGpu ? createSplitReductions({.enoughRows = kGpuRows, .gpu = true})
                              : createSplitReductions());
  passes.addPass(createShiftVariances());
  passes.addPass(createFuseLoops({.mergesNeighbours = target.isGpu}));
  if (target.batchesCalls)
    passes.addPass(createBatchCalls());
}

} // namespace dtc::fusion
