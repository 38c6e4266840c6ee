#pragma once

#include "runtime/device/cpu/kernel.h"

namespace dtc::cpu {

/// Its vectors are the widest that the plan's target has, so that a plan gives the same bits on any
/// processor that runs it.
std::unique_ptr<Kernel> makeAttentionKernel(const fb::AttentionT &attention,
                                            const fb::TargetT &target);

} // namespace dtc::cpu
