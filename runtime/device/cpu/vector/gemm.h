#pragma once

#include <cstdint>

namespace dtc::cpu {

/// c[m, n] = a[m, k] b[k, n] in f32. Strides count elements. The rows of `c` are contiguous, and so
/// are the rows or the columns of `a` and of `b`. No size is 0.
struct Gemm {
  /// The part that takes these rows, columns and terms of each sum. The bias comes after the last.
  Gemm part(int64_t row, int64_t rows, int64_t column, int64_t columns, int64_t term,
            int64_t terms) const {
    Gemm part = *this;
    part.m = rows;
    part.n = columns;
    part.k = terms;
    part.a += row * aRowStride + term * aColumnStride;
    part.b += term * bRowStride + column * bColumnStride;
    part.c += row * cRowStride + column;
    part.accumulates = accumulates || term > 0;
    part.bias = bias && term + terms == k ? bias + column : nullptr;
    return part;
  }

  int64_t m, n, k;
  const float *a;
  int64_t aRowStride, aColumnStride;
  const float *b;
  int64_t bRowStride, bColumnStride;
  float *c;
  int64_t cRowStride;
  /// Whether the product is added to `c`.
  bool accumulates = false;
  /// Null, or a value to add to each column.
  const float *bias = nullptr;
};

/// The vector code of a product, which works on one block of `b` at a time.
struct GemmKernels {
  /// The rows of a tile in registers, and those of a column-major `a` that are copied together.
  static constexpr int64_t kStrip = 6, kGroup = 16 * kStrip;
  /// The most terms of a block if `a` is column-major, and the floats that its copy takes.
  static constexpr int64_t kCopiedDepth = 256, kCopyFloats = kGroup * (kCopiedDepth + 3);

  /// The floats of a vector, the columns of a tile, and the floats of a block. A block is half of
  /// the second-level cache of a processor with such vectors.
  int64_t lanes, panel, blockFloats;
  /// Copies `b` to panels, each of `panel` columns.
  void (*pack)(const Gemm &block, float *panels);
  void (*multiplyPacked)(const Gemm &block, const float *panels, float *copy);
  /// These two read `b` where it lies, for products with too few rows to repay a copy. One needs
  /// rows of `b` of whole vectors. The other needs such columns, and such rows of `a`.
  void (*multiplyByRows)(const Gemm &block);
  void (*multiplyByColumns)(const Gemm &block);
};

} // namespace dtc::cpu
