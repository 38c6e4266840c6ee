#pragma once

#include "compiler/codegen/cuda/points.h"

namespace dtc::codegen::cuda {

/// Writes the code of a block of a kernel that scatters.
void runScatter(kernel::ScatterOp scatter, const Mapping &mapping, Points &points, Lanes block);

} // namespace dtc::codegen::cuda
