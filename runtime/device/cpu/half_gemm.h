// Products of 16-bit matrices on the calling thread, summed in f32.
#pragma once

#include "runtime/device/cpu/gemm.h"
#include "support/tensor_spec.h"

namespace dtc::cpu {

struct TypedGemm {
  /// The sizes and strides. Its pointers are not used.
  Gemm shape;
  DType operandType, resultType;
  const std::byte *a, *b;
  std::byte *c;
};

/// Widens the operands a block at a time for `multiply`, so no f32 copy of a whole matrix exists.
/// With a `native` product of the operands' own type, they are not widened at all.
/// Returns false if it ran out of memory.
bool multiplyHalves(const TypedGemm &gemm, GemmFunction multiply, NativeGemmFunction native);

} // namespace dtc::cpu
