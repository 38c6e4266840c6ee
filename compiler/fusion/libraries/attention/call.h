// One call of a kernel.attention.
#pragma once

#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/libraries/attention/destination.h"
#include "dialects/graph/attention.h"

namespace dtc::fusion {

/// cuDNN moves 16 bytes at a time, so widths and strides are multiples of this.
inline constexpr int64_t kCudnnStep = 8;

struct AttentionCall {
  /// Returns the outputs. The first of them also replace the results of their `destinations`.
  llvm::SmallVector<graph::Tensor>
  build(graph::Builder &b, KernelTable &table,
        llvm::MutableArrayRef<Destination> destinations = {}) const;

  /// Gives the batch, the scale and the dropout.
  const graph::Attention &attention;
  AttentionShape shape;
  /// In the order of `shape.buffers()`. The kernel reads through their views where it can.
  llvm::SmallVector<mlir::Value> inputs;
  int64_t scratchBytes = 0;
};

} // namespace dtc::fusion
