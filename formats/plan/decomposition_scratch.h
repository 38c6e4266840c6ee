// The scratch memory of a Decomposition, on which the compiler and the runtime must agree.
#pragma once

#include <cstdint>

namespace dtc {

/// The libraries count their workspace in 32 bits.
inline constexpr int64_t kLargestDecomposition = 20000;

/// What one matrix needs while it is decomposed in f64, as a multiple of 256 bytes.
constexpr int64_t decompositionScratchBytes(int64_t size, bool isGpu) {
  // LAPACK documents its needs. cuSOLVER tells them only at run time, so its share is generous.
  const int64_t numbers =
      isGpu ? 6 * size * size + 1024 * size + (1 << 20) : 3 * size * size + 96 * size + 64;
  return (numbers + 31) / 32 * 256;
}

} // namespace dtc
