// NVIDIA's library of mathematical functions, which comes with the CUDA toolkit.
#pragma once

#include "compiler/codegen/common/lanes.h"

namespace llvm {
class Module;
}

namespace dtc::codegen::cuda {

/// Calls a function that has the name of libm's, on f32 or f64 scalars.
Lanes callLibdevice(llvm::StringRef name, llvm::ArrayRef<Lanes> operands);

/// Adds the functions that the module calls, for inlining. Throws an InputError if there are any
/// and the toolkit is not found.
void linkLibdevice(llvm::Module &module);

} // namespace dtc::codegen::cuda
