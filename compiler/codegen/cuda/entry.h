#pragma once

#include "dialects/kernel/kernel.h"
#include "formats/plan/plan_generated.h"

namespace dtc::codegen::cuda {

/// Adds the kernel's entry to `module`, in the gpu, scf, arith, math and LLVM dialects, and fills
/// in how to `launch` it. `mostCalls` is the most that any one launch of it has.
void addEntry(kernel::LoopsOp kernel, int64_t mostCalls, mlir::ModuleOp module,
              fb::GeneratedT &launch);

} // namespace dtc::codegen::cuda
