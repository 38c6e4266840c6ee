// Products of 16-bit matrices on the calling thread, summed in f32.
#pragma once

#include "runtime/device/cpu/bf16_gemm.h"
#include "runtime/device/cpu/multiplier.h"
#include "support/tensor_spec.h"

namespace dtc::cpu {

struct TypedGemm {
  /// The sizes and strides. Its pointers are not used.
  Gemm shape;
  DType operandType, resultType;
  const std::byte *a, *b;
  std::byte *c;
};

/// The floats that `multiplyHalves` needs.
int64_t halfScratchFloats(const GemmKernels &kernels);

/// Widens the operands a block at a time, so no f32 copy of a whole matrix exists. With a `native`
/// product of the operands' own type, they are not widened at all.
/// Returns false if that ran out of memory.
bool multiplyHalves(const TypedGemm &gemm, const GemmKernels &kernels, NativeGemmFunction native,
                    float *scratch);

} // namespace dtc::cpu
