// Gives a graph.convolve to the kernels of a target. Each function replaces the op and returns
// true, or returns false if the target has no kernel for it.
#pragma once

#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/libraries/convolution/channels_last.h"

namespace dtc::fusion {

bool formBuiltinConvolution(graph::ConvolveOp op, ChannelsLast &layouts, KernelTable &table);

/// `tf32` lets f32 operands be rounded to TF32.
bool formCudnnConvolution(graph::ConvolveOp op, bool tf32, ChannelsLast &layouts,
                          KernelTable &table);

} // namespace dtc::fusion
