// Finds what is left of `self.buffer = ...` in a submodule. torch.export records the computation of
// the new value, but not the assignment.
#pragma once

#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// Looks for a value that is computed from a submodule's buffer, has that buffer's shape and type,
/// and is never used. The program must still have its unused nodes.
std::optional<Program::DroppedAssignment> findDroppedAssignment(const Program &program);

} // namespace dtc::torch
