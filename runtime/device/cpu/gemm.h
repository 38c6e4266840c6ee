// Products of f32 matrices on the calling thread.
#pragma once

#include <cstdint>

namespace dtc::cpu {

/// c[m, n] = a[m, k] b[k, n]. Strides count elements. The rows of `c` are contiguous, and so are
/// the rows or the columns of `a` and of `b`. No size is 0.
struct Gemm {
  int64_t m, n, k;
  const float *a;
  int64_t aRowStride, aColumnStride;
  const float *b;
  int64_t bRowStride, bColumnStride;
  float *c;
  int64_t cRowStride;
  /// Whether the product is added to `c`. Only the library's does that.
  bool accumulates = false;
};

/// Returns false if it ran out of memory.
using GemmFunction = bool (*)(const Gemm &);

/// oneDNN's product, for any size. The first call loads the library, or throws a RunError.
GemmFunction libraryGemm();

/// Takes 16-bit operands in the place of the Gemm's own.
using NativeGemmFunction = bool (*)(const Gemm &, const void *a, const void *b);

/// oneDNN's product of bf16 matrices. Null unless the processor has instructions for it.
NativeGemmFunction libraryBf16Gemm();

/// A product that packs next to nothing, for matrices so small that a call to oneDNN costs more
/// than their arithmetic. Null if these sizes are not that small, or the processor lacks AVX2.
GemmFunction smallGemm(int64_t m, int64_t n, int64_t k);

} // namespace dtc::cpu
