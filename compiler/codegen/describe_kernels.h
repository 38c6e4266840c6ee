// The plan's record of each kernel.
#pragma once

#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

/// In the order of kernel::definitionsOf. The record of a library's kernel is complete. That of a
/// generated kernel lacks what only the code generator knows.
std::vector<std::unique_ptr<fb::KernelT>> describeKernels(mlir::ModuleOp module);

} // namespace dtc::codegen
