// The scratch memory of a Decomposition, on which the compiler and the runtime must agree.
#pragma once

#include <cstdint>

namespace dtc {

/// The libraries count their workspace in 32 bits.
inline constexpr int64_t kLargestDecomposition = 20000;

/// The bytes of that many f64, rounded up to a multiple of 256.
constexpr int64_t scratchBytesFor(int64_t numbers) { return (numbers + 31) / 32 * 256; }

/// What LAPACK documents that it needs while it decomposes one matrix in f64.
constexpr int64_t lapackScratchBytes(int64_t size) {
  return scratchBytesFor(3 * size * size + 96 * size + 64);
}

/// The same for cuSOLVER, which tells its needs only at run time, so this bound is generous.
constexpr int64_t cusolverScratchBytes(int64_t size) {
  return scratchBytesFor(6 * size * size + 1024 * size + (1 << 20));
}

} // namespace dtc
