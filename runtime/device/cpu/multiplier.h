#pragma once

#include "runtime/device/cpu/vector/gemm.h"

namespace dtc::cpu {

/// Computes parts of one product on the calling thread, a block of `b` at a time. The blocks follow
/// from the whole product's shape, so the order of a sum does not depend on how it is cut.
struct Multiplier {
  enum class Method : uint8_t { Packed, ByRows, ByColumns };

  /// A thread's memory, which remembers the block that it holds.
  struct alignas(64) Scratch {
    static int64_t floatsFor(const GemmKernels &kernels) {
      return kernels.blockFloats + GemmKernels::kCopyFloats;
    }

    float *floats = nullptr;
    const float *packed = nullptr;
    int64_t columns = 0;
  };

  Multiplier(const GemmKernels &kernels, const Gemm &whole);

  void multiply(const Gemm &part, Scratch &scratch) const;

  const GemmKernels &kernels;
  Method method = Method::Packed;
  /// The most terms and columns of a block.
  int64_t depth, width;
};

} // namespace dtc::cpu
