#pragma once

#include "compiler/codegen/common/kept_code.h"
#include "compiler/codegen/cpu/vectorize.h"

namespace dtc::codegen::cpu {

void registerDialects(mlir::DialectRegistry &registry);

/// An ELF shared object with a function for each kernel, which needs no library but libm and libc.
/// The same kernels always give the same bytes.
std::vector<uint8_t> buildSharedObject(mlir::MLIRContext &context,
                                       llvm::ArrayRef<kernel::LoopsOp> kernels,
                                       const Processor &processor, KeptCode &kept);

} // namespace dtc::codegen::cpu
