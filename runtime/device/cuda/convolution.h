#pragma once

#include "runtime/device/cuda/kernel.h"

#include <memory>

struct cudnnContext;

namespace dtc::cuda {

/// Convolutions and their gradients through cuDNN, which the first of these objects loads.
class ConvolutionLibrary {
public:
  /// All its kernels run on `stream`.
  explicit ConvolutionLibrary(CUstream stream);

  /// The kernel must not outlive this object.
  std::unique_ptr<Kernel> kernel(const fb::ConvolutionT &convolution, const Memory &memory) const;

private:
  Owned<cudnnContext *> handle_;
};

} // namespace dtc::cuda
