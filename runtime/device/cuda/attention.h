#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <memory>

namespace dtc::cuda {

/// cuDNN's fused attention, which must not outlive `handle`.
std::unique_ptr<Kernel> makeAttentionKernel(cudnnHandle_t handle, const fb::AttentionT &attention,
                                            const Memory &memory);

} // namespace dtc::cuda
