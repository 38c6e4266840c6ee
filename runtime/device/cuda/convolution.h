#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <memory>

namespace dtc::cuda {

/// A convolution or one of its gradients.
class ConvolutionKernel : public Kernel {
public:
  /// After `prepare`: whether it is of a kind that gains from tensor cores, and cuDNN has no such
  /// kernel for it within the workspace.
  virtual bool missesTensorCores() const = 0;
};

/// It must not outlive `device`.
std::unique_ptr<ConvolutionKernel> makeConvolutionKernel(const CudnnDevice &device,
                                                         const fb::ConvolutionT &convolution,
                                                         const Memory &memory);

} // namespace dtc::cuda
