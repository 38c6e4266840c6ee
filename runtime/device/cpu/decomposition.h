#pragma once

#include "runtime/device/cpu/kernel.h"

#include <memory>

namespace dtc::cpu {

/// Loads LAPACK.
std::unique_ptr<Kernel> makeDecompositionKernel(const fb::DecompositionT &decomposition);

} // namespace dtc::cpu
