// What a matrix must be like for the fast kernels of a GPU's tensor cores.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace dtc {

/// Those kernels load and store this many bytes at a time.
inline constexpr int64_t kTensorCoreBytes = 16;

/// A batch of matrices whose rows or columns are contiguous. All numbers count elements.
struct MatrixStorage {
  int64_t elementBytes, offset;
  std::span<const int64_t> batchStrides;
  int64_t rows, columns, rowStride, columnStride;

  bool isWhole(int64_t elements) const { return elements * elementBytes % kTensorCoreBytes == 0; }
  /// The length of a contiguous line.
  int64_t lineLength() const { return columnStride == 1 ? columns : rows; }

  /// Whether each contiguous line starts and ends at a multiple of kTensorCoreBytes, as cuBLAS's
  /// manual asks under "Tensor Core Usage".
  bool isAligned() const {
    return isWhole(offset) && isWhole(lineLength()) && isWhole(std::max(rowStride, columnStride)) &&
           std::ranges::all_of(batchStrides, [&](int64_t stride) { return isWhole(stride); });
  }
};

} // namespace dtc
