#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

/// `matmul` is in f32 or 16 bits, and outlives the kernel.
std::unique_ptr<Kernel> makeMatmulKernel(const fb::MatmulT &matmul, const fb::TargetT &target);

} // namespace dtc::cpu
