#pragma once

#include "compiler/fusion/loops/group.h"
#include "dialects/kernel/kernel.h"

namespace dtc::fusion {

struct BuiltLoops {
  /// Not yet in a module, and named after what it does.
  mlir::OwningOpRef<kernel::LoopsOp> kernel;
  llvm::SmallVector<mlir::Value> inputs;
  int64_t extent;
};

/// Writes the scalar code that computes a group's outputs.
BuiltLoops buildLoops(const Group &group, const llvm::DenseSet<mlir::Value> &inlined);

} // namespace dtc::fusion
