#pragma once

#include "compiler/codegen/cuda/points.h"

namespace dtc::codegen::cuda {

/// Writes the code of a block of a kernel that does not scatter. `extent` is that of its call.
void runTeams(kernel::LoopsOp kernel, const Mapping &mapping, Points &points, Lanes block,
              Lanes extent);

} // namespace dtc::codegen::cuda
