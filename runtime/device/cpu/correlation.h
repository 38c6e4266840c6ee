#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

std::unique_ptr<Kernel> makeCorrelationKernel(const fb::CorrelationT &correlation,
                                              const fb::TargetT &target);

} // namespace dtc::cpu
