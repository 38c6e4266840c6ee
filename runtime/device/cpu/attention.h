#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

std::unique_ptr<Kernel> makeAttentionKernel(const fb::AttentionT &attention,
                                            const fb::TargetT &target);

} // namespace dtc::cpu
