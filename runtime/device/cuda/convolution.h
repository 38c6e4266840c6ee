#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <memory>

namespace dtc::cuda {

/// A convolution or one of its gradients, which must not outlive `handle`.
std::unique_ptr<Kernel> makeConvolutionKernel(cudnnHandle_t handle,
                                              const fb::ConvolutionT &convolution,
                                              const Memory &memory);

} // namespace dtc::cuda
