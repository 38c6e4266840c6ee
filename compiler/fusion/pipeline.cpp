#include "compiler/fusion/pipeline.h"

#include "compiler/passes.h"

namespace dtc::fusion {

void addPasses(mlir::OpPassManager &passes) {
  passes.addPass(createExpandPrimitives());
  // Before the loops, which would copy the views that strides can describe.
  passes.addPass(createFormMatmuls());
  passes.addPass(createSplitReductions());
  passes.addPass(createFuseLoops());
  passes.addPass(createBatchCalls());
}

} // namespace dtc::fusion
