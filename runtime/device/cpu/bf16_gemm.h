#pragma once

#include "runtime/device/cpu/vector/gemm.h"

namespace dtc::cpu {

/// Takes 16-bit operands in the place of the Gemm's own. Returns false if it ran out of memory.
using NativeGemmFunction = bool (*)(const Gemm &, const void *a, const void *b);

/// oneDNN's product of bf16 matrices on the calling thread. Null unless the processor has
/// instructions for it. If it has, the first call loads the library, or throws a RunError.
NativeGemmFunction nativeBf16Gemm();

} // namespace dtc::cpu
