// The layouts of a matrix that products accept. The compiler and the plan's validator share this.
#pragma once

#include <cstdint>

namespace dtc {

/// Whether the matrix is row-major or column-major, perhaps with gaps between its rows or columns.
inline bool isMatrixLayout(int64_t rows, int64_t columns, int64_t rowStride, int64_t columnStride) {
  return (columnStride == 1 && rowStride >= columns) || (rowStride == 1 && columnStride >= rows);
}

} // namespace dtc
