#pragma once

#include "compiler/pass_list.h"

namespace dtc::fusion {

/// What the user chose. The passes look up the target for themselves.
struct Options {
  /// Whether tensor cores may round f32 operands to TF32.
  bool tf32 = false;
  /// Whether the model's products have 16 bits.
  bool isMixed = false;
  /// Whether attention may go to a kernel of its own.
  bool fusesAttention = false;
  bool isDeterministic = true;
  /// Whether one launch may update many tensors, which must then all be in the arena.
  bool batchesCalls = true;
};

/// Adds the module passes that turn graph primitives into kernels and calls of them.
void addPasses(PassList &passes, Options options = {});

} // namespace dtc::fusion
