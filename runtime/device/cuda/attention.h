#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <memory>

namespace dtc::cuda {

/// cuDNN's fused attention, which must not outlive `device`.
std::unique_ptr<Kernel> makeAttentionKernel(const CudnnDevice &device,
                                            const fb::AttentionT &attention, const Memory &memory);

} // namespace dtc::cuda
