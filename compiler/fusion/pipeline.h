#pragma once

#include "mlir/Pass/PassManager.h"

namespace dtc::fusion {

struct Target {
  bool isGpu = false;
  /// Whether a GPU's libraries may round f32 operands to TF32.
  bool tf32 = false;
  /// Whether the model's products have 16 bits.
  bool isMixed = false;
  /// Whether attention may go to a kernel of its own.
  bool fusesAttention = false;
  /// Ten times the compute capability of a GPU; 0 for a CPU.
  int capability = 0;
  bool isDeterministic = true;
  /// Whether convolutions may go to a kernel.correlation.
  bool correlates = false;
  /// Whether one launch may update many tensors, which must then all be in the arena.
  bool batchesCalls = true;
};

/// Adds the module passes that turn graph primitives into kernels and calls of them.
void addPasses(mlir::OpPassManager &passes, Target target = {});

} // namespace dtc::fusion
