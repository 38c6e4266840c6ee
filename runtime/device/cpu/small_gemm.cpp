// The columns of `b` are taken a panel at a time. A panel is a few vectors wide, and a tile of `c`
// under it stays in registers for the whole sum.
#include "runtime/device/cpu/gemm.h"
#include "runtime/device/cpu/host.h"

#include <algorithm>
#include <array>
#include <immintrin.h>

#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)

namespace dtc::cpu {
namespace {

constexpr int64_t kLanes = 8;
constexpr int64_t kMaxVectors = 3;
constexpr int64_t kMaxSize = 64;

/// The first `count` lanes.
__m256i firstLanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/// Masked stores are very slow on AMD's processors, so this goes by halves.
void storeFirst(float *target, __m256 value, int64_t count) {
  if (count >= kLanes)
    return _mm256_storeu_ps(target, value);
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    _mm_storeu_ps(target, rest);
    rest = _mm256_extractf128_ps(value, 1);
    target += 4;
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(target, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    target += 2;
  }
  if ((count & 1) != 0)
    _mm_store_ss(target, rest);
}

/// Rows [row, row + Rows) of `panel`, whose `b` is contiguous and readable for `Vectors` vectors.
template <int Rows, int Vectors>
void multiplyTile(const Gemm &panel, int64_t row) {
  std::array<std::array<__v8sf, Vectors>, Rows> sums{};
  const float *a = panel.a + row * panel.aRowStride;
  const float *b = panel.b;
  for (int64_t i = 0; i < panel.k; ++i, a += panel.aColumnStride, b += panel.bRowStride) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const __m256 factor = _mm256_set1_ps(a[r * panel.aRowStride]);
#pragma unroll
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = _mm256_fmadd_ps(factor, _mm256_loadu_ps(b + v * kLanes), sums[r][v]);
    }
  }
  const int64_t lastLanes = panel.n - (Vectors - 1) * kLanes, stride = panel.cRowStride;
  float *c = panel.c + row * stride;
#pragma unroll
  for (int r = 0; r < Rows; ++r)
#pragma unroll
    for (int v = 0; v < Vectors; ++v)
      storeFirst(c + r * stride + v * kLanes, sums[r][v], v + 1 < Vectors ? kLanes : lastLanes);
}

/// Rows from `row` on, in tiles of `Rows` and then one smaller tile.
template <int Rows, int Vectors>
void multiplyRows(const Gemm &panel, int64_t row) {
  for (; row + Rows <= panel.m; row += Rows)
    multiplyTile<Rows, Vectors>(panel, row);
  if constexpr (Rows > 1)
    if (row < panel.m)
      multiplyRows<Rows - 1, Vectors>(panel, row);
}

/// Turns up to 4 columns of up to 8 contiguous elements into 8 rows of 4.
void transposeColumns(const float *source, int64_t sourceStride, int64_t columns, __m256i rows,
                      float *target, int64_t targetStride) {
  std::array<__v8sf, 4> in{};
#pragma unroll
  for (int i = 0; i < 4; ++i)
    if (i < columns)
      in[i] = _mm256_maskload_ps(source + i * sourceStride, rows);
  const __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), high01 = _mm256_unpackhi_ps(in[0], in[1]);
  const __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
  const std::array<__v8sf, 4> out = {
      _mm256_shuffle_ps(low01, low23, 0x44), _mm256_shuffle_ps(low01, low23, 0xEE),
      _mm256_shuffle_ps(high01, high23, 0x44), _mm256_shuffle_ps(high01, high23, 0xEE)};
#pragma unroll
  for (int i = 0; i < 4; ++i)
    _mm256_storeu2_m128(target + (i + 4) * targetStride, target + i * targetStride, out[i]);
}

/// Copies the panel's `b` to contiguous rows of `width` elements, padded with zeros.
void packPanel(const Gemm &panel, int64_t width, float *packed) {
  if (panel.bColumnStride == 1 || panel.n == 1) {
    for (int64_t column = 0; column < width; column += kLanes) {
      const __m256i lanes = firstLanes(panel.n - column);
      for (int64_t i = 0; i < panel.k; ++i)
        _mm256_storeu_ps(packed + i * width + column,
                         _mm256_maskload_ps(panel.b + i * panel.bRowStride + column, lanes));
    }
    return;
  }
  for (int64_t i = 0; i < panel.k; i += kLanes)
    for (int64_t column = 0; column < width; column += 4)
      transposeColumns(panel.b + std::min(column, panel.n - 1) * panel.bColumnStride + i,
                       panel.bColumnStride, panel.n - column, firstLanes(panel.k - i),
                       packed + i * width + column, width);
}

bool multiply(const Gemm &gemm) {
  alignas(32) std::array<float, kMaxSize * kMaxVectors * kLanes> packed;
  for (int64_t column = 0; column < gemm.n;) {
    const int64_t left = (gemm.n - column + kLanes - 1) / kLanes;
    const int64_t vectors = left <= kMaxVectors ? left : 2;
    const int64_t width = vectors * kLanes;
    Gemm panel = gemm;
    panel.n = std::min(width, gemm.n - column);
    panel.b += column * gemm.bColumnStride;
    panel.c += column;
    if (panel.n != width || panel.bColumnStride != 1) {
      packPanel(panel, width, packed.data());
      panel.b = packed.data();
      panel.bRowStride = width;
    }
    // The sums and the operands must fit sixteen registers, with one to spare.
    if (vectors == 3)
      multiplyRows<3, 3>(panel, 0);
    else if (vectors == 2)
      multiplyRows<6, 2>(panel, 0);
    else
      multiplyRows<8, 1>(panel, 0);
    column += width;
  }
  return true;
}

} // namespace
} // namespace dtc::cpu

#pragma clang attribute pop

dtc::cpu::GemmFunction dtc::cpu::smallGemm(int64_t m, int64_t n, int64_t k) {
  static const bool kSupported = missingFeatures({"avx2", "fma"}).empty();
  return kSupported && std::max({m, n, k}) <= kMaxSize ? multiply : nullptr;
}
