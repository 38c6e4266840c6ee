#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

std::unique_ptr<Kernel> makeConvolutionKernel(const fb::BlockedConvolutionT &convolution,
                                              const fb::TargetT &target);

} // namespace dtc::cpu
