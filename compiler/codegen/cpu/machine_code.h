#pragma once

#include "compiler/codegen/cpu/vectorize.h"

namespace dtc::codegen::cpu {

/// An ELF shared object with a function for each kernel, which needs no library but libm and libc.
/// The same kernels always give the same bytes. `dump` may be null.
std::vector<uint8_t> buildSharedObject(mlir::MLIRContext &context,
                                       llvm::ArrayRef<kernel::LoopsOp> kernels,
                                       const Processor &processor, llvm::raw_ostream *dump);

} // namespace dtc::codegen::cpu
