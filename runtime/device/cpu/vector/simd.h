// Vector code on small f32 tiles, for any width of vector. A file includes this after it has said
// which instructions may be used, and kernels.h before, which brings the standard headers.
#pragma once

#include "runtime/device/cpu/vector/matrix.h"

namespace dtc::cpu {

/// The rows of a tile are padded to whole vectors.
template <int Lanes>
struct Simd {
  template <typename T>
  using Vector __attribute__((ext_vector_type(Lanes))) = T;
  using Floats __attribute__((aligned(alignof(float)))) = Vector<float>;
  using Words = Vector<uint32_t>;

  static int64_t padded(int64_t count) { return (count + Lanes - 1) / Lanes * Lanes; }
  static Floats &at(float *address) { return *reinterpret_cast<Floats *>(address); }
  static Floats at(const float *address) { return *reinterpret_cast<const Floats *>(address); }

  static Floats laneNumbers() {
    Floats numbers;
    for (int lane = 0; lane < Lanes; ++lane)
      numbers[lane] = static_cast<float>(lane);
    return numbers;
  }

  /// For arguments below 88, to within two units in the last place. NaN stays NaN.
  static Floats exp(Floats x) {
    // Adding this leaves a rounded integer in the low bits.
    constexpr float kRounder = 0x1.8p23F, kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
    const Floats shifted = x * 0x1.715476p0F + kRounder, power = shifted - kRounder;
    const Floats rest = x - power * kLn2High - power * kLn2Low;
    Floats series = 1.0F / 5040;
    for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
      series = series * rest + term;
    const Words exponent = (__builtin_bit_cast(Words, shifted) + 127) << 23;
    return x < -87.0F ? Floats(0) : series * __builtin_bit_cast(Floats, exponent);
  }

  //===--- Moving tiles ---===//

  /// Widens a corner of `source` into a tile, with zeros for padding. A bool becomes 0 or -inf.
  static void load(const Matrix &source, int64_t rows, int64_t columns, float *tile,
                   int64_t stride) {
    switch (source.dtype) {
    case DType::Bool:
      return loadAs<uint8_t>(source, rows, columns, tile, stride);
    case DType::F16:
      return loadAs<_Float16>(source, rows, columns, tile, stride);
    case DType::BF16:
      return loadAs<uint16_t>(source, rows, columns, tile, stride);
    default:
      return loadAs<float>(source, rows, columns, tile, stride);
    }
  }

  /// Rounds a tile into a corner of `target`, whose rows are contiguous floats.
  static void store(const float *tile, int64_t stride, int64_t rows, int64_t columns,
                    const Matrix &target) {
    switch (target.dtype) {
    case DType::F16:
      return storeAs<_Float16>(tile, stride, rows, columns, target);
    case DType::BF16:
      return storeAs<uint16_t>(tile, stride, rows, columns, target);
    default:
      return storeAs<float>(tile, stride, rows, columns, target);
    }
  }

  /// Goes by squares of four, so it reads and writes up to the next multiples of that.
  static void transpose(const float *source, int64_t sourceStride, int64_t rows, int64_t columns,
                        float *target, int64_t targetStride) {
    using Four __attribute__((ext_vector_type(4))) = float;
    for (int64_t row = 0; row < rows; row += 4)
      for (int64_t column = 0; column < columns; column += 4) {
        const auto *in = reinterpret_cast<const Four *>(source + row * sourceStride + column);
        const int64_t down = sourceStride / 4, next = targetStride / 4;
        const Four low01 = __builtin_shufflevector(in[0], in[down], 0, 4, 1, 5);
        const Four high01 = __builtin_shufflevector(in[0], in[down], 2, 6, 3, 7);
        const Four low23 = __builtin_shufflevector(in[2 * down], in[3 * down], 0, 4, 1, 5);
        const Four high23 = __builtin_shufflevector(in[2 * down], in[3 * down], 2, 6, 3, 7);
        auto *out = reinterpret_cast<Four *>(target + column * targetStride + row);
        out[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
        out[next] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
        out[2 * next] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
        out[3 * next] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
      }
  }

  //===--- Products ---===//

  /// `b` and `c` are tiles, and `a` has any strides.
  struct Product {
    int64_t rows, columns, depth;
    const float *a;
    int64_t aRowStride, aDepthStride;
    const float *b;
    int64_t bStride;
    float *c;
    int64_t cStride;
    /// Whether the product is added to what `c` holds.
    bool accumulates;
  };

  static void multiply(Product p) {
    // The sums and a row of `b` must fit the registers, of which AVX-512 has twice as many.
    constexpr int64_t kMostVectors = Lanes == 16 ? 4 : 2;
    for (int64_t left = padded(p.columns) / Lanes; left > 0;) {
      const int64_t vectors = left == 5 && kMostVectors > 2 ? 3 : std::min(left, kMostVectors);
      if (vectors == 1)
        multiplyRows<8, 1>(p, 0);
      else if (vectors == 2)
        multiplyRows<6, 2>(p, 0);
      else if constexpr (kMostVectors > 2)
        vectors == 3 ? multiplyRows<6, 3>(p, 0) : multiplyRows<6, 4>(p, 0);
      p.b += vectors * Lanes;
      p.c += vectors * Lanes;
      left -= vectors;
    }
  }

private:
  // Elements of uint8_t are bools, and those of uint16_t are bf16.
  template <typename T>
  static Floats widen(Vector<T> x) {
    if constexpr (std::is_same_v<T, uint8_t>)
      return __builtin_convertvector(x, Words) != 0 ? Floats(0) : Floats(-__builtin_inff());
    else if constexpr (std::is_same_v<T, uint16_t>)
      return __builtin_bit_cast(Floats, __builtin_convertvector(x, Words) << 16);
    else
      return __builtin_convertvector(x, Floats);
  }

  template <typename T>
  static Vector<T> narrow(Floats x) {
    if constexpr (std::is_same_v<T, uint16_t>) {
      const auto bits = __builtin_bit_cast(Words, x);
      const Words rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
      return __builtin_convertvector((bits << 1) > 0xFF000000 ? Words(0x7FC0) : rounded, Vector<T>);
    } else {
      return __builtin_convertvector(x, Vector<T>);
    }
  }

  template <typename T>
  static void loadAs(const Matrix &source, int64_t rows, int64_t columns, float *tile,
                     int64_t stride) {
    const int64_t whole = source.columnStride == 1 ? columns / Lanes * Lanes : 0;
    for (int64_t row = 0; row < rows; ++row, tile += stride) {
      const T *elements = reinterpret_cast<const T *>(source.data) + row * source.rowStride;
      for (int64_t column = 0; column < whole; column += Lanes) {
        Vector<T> x;
        std::memcpy(&x, elements + column, sizeof(x));
        at(tile + column) = widen<T>(x);
      }
      for (int64_t column = whole; column < columns; column += Lanes) {
        Vector<T> x = 0;
        for (int64_t lane = 0; lane < std::min<int64_t>(Lanes, columns - column); ++lane)
          x[lane] = elements[(column + lane) * source.columnStride];
        at(tile + column) = widen<T>(x);
      }
    }
  }

  template <typename T>
  static void storeAs(const float *tile, int64_t stride, int64_t rows, int64_t columns,
                      const Matrix &target) {
    for (int64_t row = 0; row < rows; ++row, tile += stride) {
      T *elements = reinterpret_cast<T *>(target.data) + row * target.rowStride;
      for (int64_t column = 0; column < columns; column += Lanes) {
        const Vector<T> x = narrow<T>(at(tile + column));
        if (column + Lanes <= columns)
          std::memcpy(elements + column, &x, sizeof(x));
        else
          std::memcpy(elements + column, &x, (columns - column) * sizeof(T));
      }
    }
  }

  /// Rows from `row` on, `Rows` at a time and then the rest at once.
  template <int Rows, int Vectors>
  static void multiplyRows(const Product &p, int64_t row) {
    for (; row + Rows <= p.rows; row += Rows) {
      Floats sums[Rows][Vectors] = {};
      float *c = p.c + row * p.cStride;
      const int64_t stride = p.cStride;
#pragma unroll
      for (int r = 0; r < Rows; ++r)
#pragma unroll
        for (int64_t column = 0; column < Vectors * Lanes; column += kLineFloats)
          __builtin_prefetch(c + r * stride + column);
      const float *a = p.a + row * p.aRowStride, *b = p.b;
      for (int64_t i = 0; i < p.depth; ++i, a += p.aDepthStride, b += p.bStride)
#pragma unroll
        for (int r = 0; r < Rows; ++r)
#pragma unroll
          for (int64_t v = 0; v < Vectors; ++v)
            sums[r][v] += a[r * p.aRowStride] * at(b + v * Lanes);
      const bool accumulates = p.accumulates;
#pragma unroll
      for (int r = 0; r < Rows; ++r)
#pragma unroll
        for (int64_t v = 0; v < Vectors; ++v) {
          Floats &target = at(c + r * stride + v * Lanes);
          target = accumulates ? target + sums[r][v] : sums[r][v];
        }
    }
    if constexpr (Rows > 1)
      if (row < p.rows)
        multiplyRows<Rows - 1, Vectors>(p, row);
  }
};

} // namespace dtc::cpu
