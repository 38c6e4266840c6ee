// Attention in the form that cuDNN's fused kernels take.
#pragma once

#include "compiler/fusion/kernel_table.h"
#include "compiler/target/target.h"
#include "dialects/graph/attention.h"

namespace dtc::fusion {

struct CudnnOptions {
  bool isDeterministic;
  /// How many queries, over all heads, may have their scores in memory at once; 0 to choose.
  int64_t queriesAtOnce;
};

/// Replaces all uses of an attention op or its gradient, and returns whether cuDNN can run it.
/// Notes whatever is slow about it either way.
bool callCudnn(mlir::Operation *op, const graph::Attention &attention, const Target &target,
               CudnnOptions options, KernelTable &table);

} // namespace dtc::fusion
