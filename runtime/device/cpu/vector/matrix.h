#pragma once

#include "support/tensor_spec.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

namespace dtc::cpu {

/// The floats of the widest vector.
inline constexpr int64_t kWidestLanes = 16;
/// Those of a line of the cache.
inline constexpr int64_t kLineFloats = 16;

inline int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Elements in the arena. Strides count elements.
struct Matrix {
  /// The part that starts at this element.
  Matrix from(int64_t row, int64_t column = 0) const {
    return {data + (row * rowStride + column * columnStride) * bytesOf(dtype), dtype, rowStride,
            columnStride};
  }
  template <typename T>
  T &at(int64_t row, int64_t column = 0) const {
    return reinterpret_cast<T *>(data)[row * rowStride + column * columnStride];
  }

  std::byte *data = nullptr;
  DType dtype = DType::F32;
  int64_t rowStride = 0, columnStride = 0;
};

} // namespace dtc::cpu
