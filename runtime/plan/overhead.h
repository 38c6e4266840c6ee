// The memory that a rank takes besides its arena. docs/memory.md says what it consists of.
#pragma once

#include <cstdint>
#include <string_view>

namespace dtc {

/// The program, its libraries and threads, shared windows, and buffers for data and checkpoints.
constexpr int64_t kCpuOverheadBytes = int64_t{80} << 20;
/// The context, the libraries' kernels and the graphs. An estimate, not measured on a GPU.
constexpr int64_t kCudaOverheadBytes = int64_t{1024} << 20;
/// NCCL's buffers, on top of that. An estimate too.
constexpr int64_t kNcclOverheadBytes = int64_t{512} << 20;

/// The most by which a rank's measured peak exceeds its arena. `target` is the recipe's or the
/// plan's.
constexpr int64_t overheadBytes(std::string_view target, int64_t ranks) {
  if (!target.starts_with("cuda"))
    return kCpuOverheadBytes;
  return kCudaOverheadBytes + (ranks > 1 ? kNcclOverheadBytes : 0);
}

} // namespace dtc
