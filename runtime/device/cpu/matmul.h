#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

/// `matmul` is in f32, and outlives the kernel.
std::unique_ptr<Kernel> makeMatmulKernel(const fb::MatmulT &matmul);

} // namespace dtc::cpu
