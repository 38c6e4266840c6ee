// The inner loops of a matrix product. A block of `b` stays in the second-level cache, and a strip
// of a few rows of `a` meets all its panels while the next strip is on its way.
// Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/gemm.h"
#include "runtime/device/cpu/vector/simd.h"

namespace dtc::cpu {

template <int Lanes>
class GemmBlocks : Simd<Lanes> {
  using S = Simd<Lanes>;
  using S::at;
  using typename S::Floats;
  using Four __attribute__((ext_vector_type(4), aligned(alignof(float)))) = float;
  using Eight __attribute__((ext_vector_type(8), aligned(alignof(float)))) = float;

  // The sums and a row of `b` must fit the registers, of which AVX-512 has twice as many.
  static constexpr int kVectors = Lanes == 16 ? 4 : 2;
  static constexpr int64_t kPanel = kVectors * Lanes, kStrip = GemmKernels::kStrip;

  //===--- Copies ---===//

  static void pack(const Gemm &g, float *panels) {
    const int64_t whole = g.n / kPanel * kPanel;
    for (int64_t i = 0; i < g.k && whole < g.n; ++i)
      for (int64_t column = 0; column < g.n - whole; column += Lanes)
        at(panels + whole * g.k + i * kPanel + column) = 0;
    if (g.bColumnStride != 1) {
      for (int64_t column = 0; column < g.n; column += kPanel)
        packColumns(g.b + column * g.bColumnStride, g.bColumnStride, std::min(kPanel, g.n - column),
                    g.k, panels + column * g.k);
      return;
    }
    constexpr int64_t kRowsAhead = 4;
    for (int64_t i = 0, depth = g.k, stride = g.bRowStride; i < depth; ++i) {
      const float *row = g.b + i * stride;
      for (int64_t column = 0; column < whole; column += kPanel) {
        fetch<kPanel>(row + kRowsAhead * stride + column);
        __builtin_memcpy(panels + column * depth + i * kPanel, row + column, sizeof(float[kPanel]));
      }
      std::copy_n(row + whole, g.n - whole, panels + whole * depth + i * kPanel);
    }
  }

  /// Turns columns, eight at a time, into the rows of one panel.
  static void packColumns(const float *source, int64_t stride, int64_t columns, int64_t depth,
                          float *panel) {
    const int64_t wholeColumns = columns / 8 * 8, wholeDepth = depth / 4 * 4;
    for (int64_t column = 0; column < wholeColumns; column += 8)
      for (int64_t i = 0; i < wholeDepth; i += 4) {
        const float *from = source + column * stride + i;
        // Four turns of this loop ask for a line of each of the next eight columns.
        __builtin_prefetch(from + (8 + i / 2 % 8) * stride);
        __builtin_prefetch(from + (9 + i / 2 % 8) * stride);
        Eight in[4];
#pragma unroll
        for (int j = 0; j < 4; ++j)
          in[j] = __builtin_shufflevector(*reinterpret_cast<const Four *>(from + j * stride),
                                          *reinterpret_cast<const Four *>(from + (j + 4) * stride),
                                          0, 1, 2, 3, 4, 5, 6, 7);
        const Eight low01 = __builtin_shufflevector(in[0], in[1], 0, 8, 1, 9, 4, 12, 5, 13);
        const Eight high01 = __builtin_shufflevector(in[0], in[1], 2, 10, 3, 11, 6, 14, 7, 15);
        const Eight low23 = __builtin_shufflevector(in[2], in[3], 0, 8, 1, 9, 4, 12, 5, 13);
        const Eight high23 = __builtin_shufflevector(in[2], in[3], 2, 10, 3, 11, 6, 14, 7, 15);
        auto *out = reinterpret_cast<Eight *>(panel + i * kPanel + column);
        out[0] = __builtin_shufflevector(low01, low23, 0, 1, 8, 9, 4, 5, 12, 13);
        out[kPanel / 8] = __builtin_shufflevector(low01, low23, 2, 3, 10, 11, 6, 7, 14, 15);
        out[2 * kPanel / 8] = __builtin_shufflevector(high01, high23, 0, 1, 8, 9, 4, 5, 12, 13);
        out[3 * kPanel / 8] = __builtin_shufflevector(high01, high23, 2, 3, 10, 11, 6, 7, 14, 15);
      }
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t i = column < wholeColumns ? wholeDepth : 0; i < depth; ++i)
        panel[i * kPanel + column] = source[column * stride + i];
  }

  /// Copies a column-major `a` to strips that lie `step` apart.
  static void copyStrips(const Gemm &g, float *strips, int64_t step) {
    constexpr int64_t kColumnsAhead = 8;
    const int64_t rows = g.m, stride = g.aColumnStride;
    for (int64_t i = 0, depth = g.k; i < depth; ++i) {
      const float *column = g.a + i * stride;
      for (int64_t row = 0; row < rows + kLineFloats - 1; row += kLineFloats)
        __builtin_prefetch(column + kColumnsAhead * stride + row);
      float *target = strips + i * kStrip;
      int64_t row = 0;
      // The next column's copy overwrites what this one spills.
      for (; row + 8 <= rows; row += kStrip, target += step)
        *reinterpret_cast<Eight *>(target) = *reinterpret_cast<const Eight *>(column + row);
      for (; row + kStrip <= rows; row += kStrip, target += step)
        __builtin_memcpy(target, column + row, sizeof(float[kStrip]));
      for (; row < rows; ++row)
        *target++ = column[row];
    }
  }

  template <int64_t Count>
  static void fetch(const float *first) {
#pragma unroll
    for (int64_t i = 0; i < Count; i += kLineFloats)
      __builtin_prefetch(first + i);
  }

  //===--- Tiles ---===//

  /// What a tile fetches while it computes.
  enum class Ahead : uint8_t { Nothing, Lines, OwnPanel };
  /// For each `kLineFloats` terms, `kStrip` lines `stride` apart. Then they move on by `step`.
  struct Lines {
    const float *first = nullptr;
    int64_t stride = 0, step = 0;
  };

  template <int Rows, int Vectors, Ahead Fetches>
  [[gnu::noinline]] static void multiplyTile(const Gemm &g, const Lines &lines) {
    constexpr int64_t kRowsAhead = 16;
    const int64_t rowStride = g.aRowStride, aStep = g.aColumnStride, bStep = g.bRowStride;
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      fetch<Vectors * Lanes>(g.c + r * g.cRowStride);
    Floats sums[Rows][Vectors] = {};
    const float *a = g.a, *b = g.b, *ahead = lines.first;
    for (int64_t left = g.k; left > 0;) {
      const int64_t terms = Fetches == Ahead::Lines ? std::min(left, kLineFloats) : left;
      left -= terms;
      if constexpr (Fetches == Ahead::Lines) {
#pragma unroll
        for (int64_t line = 0; line < kStrip; ++line)
          __builtin_prefetch(ahead + line * lines.stride, 0, 2);
        ahead += lines.step;
      }
#pragma unroll(Lanes == 16 ? 1 : 2)
      for (int64_t i = 0; i < terms; ++i, a += aStep, b += bStep) {
        if constexpr (Fetches == Ahead::OwnPanel)
          fetch<Vectors * Lanes>(b + kRowsAhead * bStep);
#pragma unroll
        for (int r = 0; r < Rows; ++r)
#pragma unroll
          for (int64_t v = 0; v < Vectors; ++v)
            sums[r][v] += a[r * rowStride] * at(b + v * Lanes);
      }
    }
    float *c = g.c;
    const float *bias = g.bias;
    const int64_t stride = g.cRowStride;
    if (g.accumulates) {
#pragma unroll
      for (int r = 0; r < Rows; ++r)
#pragma unroll
        for (int64_t v = 0; v < Vectors; ++v)
          sums[r][v] += at(c + r * stride + v * Lanes);
    }
    if (bias) {
#pragma unroll
      for (int r = 0; r < Rows; ++r)
#pragma unroll
        for (int64_t v = 0; v < Vectors; ++v)
          sums[r][v] += at(bias + v * Lanes);
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r)
#pragma unroll
      for (int64_t v = 0; v < Vectors; ++v)
        at(c + r * stride + v * Lanes) = sums[r][v];
  }

  /// At most a strip times a panel. The rows of `b` are readable up to a whole vector.
  template <Ahead Fetches, int Rows = kStrip, int Vectors = kVectors>
  static void multiplyAnyTile(const Gemm &g, const Lines &lines = {}) {
    if constexpr (Rows > 1)
      if (g.m < Rows)
        return multiplyAnyTile<Fetches == Ahead::Lines ? Ahead::Nothing : Fetches, Rows - 1,
                               Vectors>(g);
    if constexpr (Vectors > 1)
      if (g.n <= (Vectors - 1) * Lanes)
        return multiplyAnyTile<Fetches, Rows, Vectors - 1>(g, lines);
    if (g.n == Vectors * Lanes)
      return multiplyTile<Rows, Vectors, Fetches>(g, lines);
    float edge[kStrip * kPanel];
    Gemm padded = g;
    padded.c = edge;
    padded.cRowStride = kPanel;
    padded.accumulates = false;
    padded.bias = nullptr;
    multiplyTile<Rows, Vectors, Fetches>(padded, lines);
    finish(g, edge, kPanel);
  }

  /// Stores sums that do not fill their vectors.
  [[gnu::noinline]] static void finish(const Gemm &g, const float *sums, int64_t stride) {
    for (int64_t row = 0; row < g.m; ++row, sums += stride) {
      float *c = g.c + row * g.cRowStride;
      for (int64_t column = 0; column < g.n; ++column) {
        const float sum = g.accumulates ? c[column] + sums[column] : sums[column];
        c[column] = g.bias ? sum + g.bias[column] : sum;
      }
    }
  }

  static void multiplyStrip(const Gemm &strip, const float *panels, const Lines &lines) {
    for (int64_t column = 0; column < strip.n; column += kPanel) {
      Gemm tile = strip.part(0, strip.m, column, std::min(kPanel, strip.n - column), 0, strip.k);
      tile.b = panels + column * strip.k;
      tile.bRowStride = kPanel;
      if (column + kPanel >= strip.n)
        multiplyAnyTile<Ahead::Lines>(tile, lines);
      else
        multiplyAnyTile<Ahead::Nothing>(tile);
    }
  }

  static Gemm rowsOf(const Gemm &g, int64_t first, int64_t most) {
    return g.part(first, std::min(most, g.m - first), 0, g.n, 0, g.k);
  }

  static void multiplyPacked(const Gemm &g, const float *panels, float *copy) {
    if (g.aColumnStride == 1 || g.aRowStride != 1) {
      for (int64_t row = 0; row < g.m; row += kStrip)
        multiplyStrip(rowsOf(g, row, kStrip), panels,
                      {g.a + (row + kStrip) * g.aRowStride, g.aRowStride, kLineFloats});
      return;
    }
    const int64_t step = (g.k + 3) * kStrip;
    for (int64_t first = 0; first < g.m; first += GemmKernels::kGroup) {
      const Gemm group = rowsOf(g, first, GemmKernels::kGroup);
      copyStrips(group, copy, step);
      // After the last group comes the first of the next block of terms.
      const float *next = first + group.m < g.m ? group.a + group.m : g.a + g.k * g.aColumnStride;
      for (int64_t row = 0; row < group.m; row += kStrip) {
        Gemm strip = rowsOf(group, row, kStrip);
        strip.a = copy + row / kStrip * step;
        strip.aColumnStride = kStrip;
        multiplyStrip(strip, panels, {next, kLineFloats, g.aColumnStride});
        next += divideUp(g.k, kLineFloats) * g.aColumnStride;
      }
    }
  }

  //===--- Few rows ---===//

  /// The next of the even steps of at most `most` that cover what is left.
  static int64_t evenStep(int64_t left, int64_t most) {
    return divideUp(left, divideUp(left, most));
  }

  static void multiplyByRows(const Gemm &g) {
    for (int64_t column = 0; column < g.n; column += kPanel)
      for (int64_t row = 0, rows = 0; row < g.m; row += rows) {
        rows = evenStep(g.m - row, kStrip);
        const Gemm tile = g.part(row, rows, column, std::min(kPanel, g.n - column), 0, g.k);
        multiplyAnyTile<Ahead::OwnPanel>(tile);
      }
  }

  /// The sums of the lanes of each of four vectors.
  static Four sumLanes(const Floats (&vectors)[4]) {
    const auto fold = [](Floats first, Floats second) __attribute__((always_inline)) {
      Floats evens, odds;
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) {
        const int from = lane / 4 * 4 + lane % 2 * 2;
        evens[lane] = lane % 4 < 2 ? first[from] : second[from];
        odds[lane] = lane % 4 < 2 ? first[from + 1] : second[from + 1];
      }
      return evens + odds;
    };
    const Floats quarters = fold(fold(vectors[0], vectors[1]), fold(vectors[2], vectors[3]));
    Four sums = quarters.xyzw;
#pragma unroll
    for (int lane = 4; lane < Lanes; lane += 4)
      sums += Four{quarters[lane], quarters[lane + 1], quarters[lane + 2], quarters[lane + 3]};
    return sums;
  }

  static constexpr int kDotRows = Lanes == 16 ? 5 : 3;

  /// Up to four columns, with the lanes along the terms. It fetches the column at `ahead`.
  template <int Rows = kDotRows>
  static void multiplyDots(const Gemm &g, const float *ahead) {
    if constexpr (Rows > 1)
      if (g.m < Rows)
        return multiplyDots<Rows - 1>(g, ahead);
    const float *columns[4];
#pragma unroll
    for (int64_t j = 0; j < 4; ++j)
      columns[j] = g.b + std::min(j, g.n - 1) * g.bColumnStride;
    Floats sums[Rows][4] = {};
    for (int64_t i = 0; i < g.k; i += Lanes) {
      __builtin_prefetch(ahead + i);
#pragma unroll
      for (int j = 0; j < 4; ++j)
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          sums[r][j] += at(g.a + r * g.aRowStride + i) * at(columns[j] + i);
    }
    Four totals[Rows];
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      totals[r] = sumLanes(sums[r]);
    if (g.n < 4)
      return finish(g, reinterpret_cast<const float *>(totals), 4);
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      auto *c = reinterpret_cast<Four *>(g.c + r * g.cRowStride);
      const Four sum = g.accumulates ? *c + totals[r] : totals[r];
      *c = g.bias ? sum + *reinterpret_cast<const Four *>(g.bias) : sum;
    }
  }

  static void multiplyByColumns(const Gemm &g) {
    for (int64_t column = 0; column < g.n; column += 4)
      for (int64_t row = 0, rows = 0, turn = 0; row < g.m; row += rows, ++turn) {
        rows = std::min<int64_t>(kDotRows, g.m - row);
        const Gemm tile = g.part(row, rows, column, std::min<int64_t>(4, g.n - column), 0, g.k);
        multiplyDots(tile, tile.b + (4 + turn % 4) * g.bColumnStride);
      }
  }

public:
  static constexpr GemmKernels kKernels = {
      Lanes,          kPanel,           (Lanes == 16 ? 128 : 64) << 10, pack, multiplyPacked,
      multiplyByRows, multiplyByColumns};
};

} // namespace dtc::cpu
