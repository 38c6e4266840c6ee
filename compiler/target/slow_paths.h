// The places where a GPU plan does without the fastest kernels, kept on the module for the report.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The fields are those of `SlowPath` in the plan's schema.
struct SlowPath {
  std::string cause;
  int64_t bytes = 0, flops = 0, launches = 0;
  std::string module, source;
};

/// Takes the cause and the costs of running `op` once. Only those of a training step are kept.
void noteSlowPath(mlir::Operation *op, SlowPath path);

/// Each cause once for each line of the model, with the costs of a whole step.
std::vector<SlowPath> slowPathsOf(mlir::ModuleOp module);

} // namespace dtc
