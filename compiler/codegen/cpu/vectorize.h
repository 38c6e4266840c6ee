#pragma once

#include "compiler/codegen/cpu/processor.h"
#include "dialects/kernel/kernel.h"

namespace dtc::codegen::cpu {

std::string symbolOf(kernel::LoopsOp kernel);

/// Adds the kernel to `module` as a function with the signature of Generated in the plan's schema,
/// in the llvm, scf, vector, arith and math dialects.
void vectorize(kernel::LoopsOp kernel, const Processor &processor, mlir::ModuleOp module);

} // namespace dtc::codegen::cpu
