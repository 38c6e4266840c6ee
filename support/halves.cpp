#include "support/halves.h"

#include "support/convert.h"

#include <algorithm>
#include <cstring>
#include <immintrin.h>

#pragma clang attribute push(__attribute__((target("avx2,f16c"))), apply_to = function)

namespace dtc {
namespace {

constexpr int64_t kLanes = 8;

struct Ieee {
  static __m256 widen(__m128i halves) { return _mm256_cvtph_ps(halves); }
  static __m128i narrow(__m256 floats) {
    return _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
  }
};

struct Brain {
  static __m256 widen(__m128i halves) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
  }

  static __m128i narrow(__m256 floats) {
    const auto bits = __builtin_bit_cast(__v8su, floats);
    const __v8su rounded = bits + 0x7FFF + (bits >> 16 & 1), quiet = bits | 0x40'0000;
    const __v8su chosen = (bits & 0x7FFF'FFFF) > 0x7F80'0000 ? quiet : rounded;
    return __builtin_bit_cast(__m128i, __builtin_convertvector(chosen >> 16, __v8hu));
  }
};

template <typename From, typename To, To (*kConvert)(From)>
void convertRows(const void *source, void *target, const Rows &rows) {
  constexpr int64_t kFrom = sizeof(From) / kLanes, kTo = sizeof(To) / kLanes;
  for (int64_t row = 0; row < rows.count; ++row) {
    const char *in = static_cast<const char *>(source) + row * rows.sourceStride * kFrom;
    char *out = static_cast<char *>(target) + row * rows.targetStride * kTo;
    From from{};
    if (rows.length < kLanes) {
      std::memcpy(&from, in, rows.length * kFrom);
      const To to = kConvert(from);
      std::memcpy(out, &to, rows.length * kTo);
      continue;
    }
    // The last vector overlaps the one before it.
    for (int64_t next = 0; next < rows.length; next += kLanes) {
      const int64_t first = std::min(next, rows.length - kLanes);
      std::memcpy(&from, in + first * kFrom, sizeof from);
      const To to = kConvert(from);
      std::memcpy(out + first * kTo, &to, sizeof to);
    }
  }
}

void widenVectors(DType half, const void *source, void *target, const Rows &rows) {
  if (half == DType::F16)
    return convertRows<__m128i, __m256, Ieee::widen>(source, target, rows);
  convertRows<__m128i, __m256, Brain::widen>(source, target, rows);
}

void narrowVectors(DType half, const void *source, void *target, const Rows &rows) {
  if (half == DType::F16)
    return convertRows<__m256, __m128i, Ieee::narrow>(source, target, rows);
  convertRows<__m256, __m128i, Brain::narrow>(source, target, rows);
}

} // namespace
} // namespace dtc

#pragma clang attribute pop

namespace dtc {
namespace {

void convertOneByOne(DType from, const void *source, DType to, void *target, const Rows &rows) {
  for (int64_t row = 0; row < rows.count; ++row)
    convertElements(
        from, static_cast<const char *>(source) + row * rows.sourceStride * bytesOf(from), to,
        static_cast<char *>(target) + row * rows.targetStride * bytesOf(to), rows.length);
}

} // namespace

bool convertsHalvesFast() {
  static const bool kIsFast = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
  return kIsFast;
}

void widenRows(DType half, const void *source, void *target, const Rows &rows) {
  if (convertsHalvesFast())
    return widenVectors(half, source, target, rows);
  convertOneByOne(half, source, DType::F32, target, rows);
}

void narrowRows(DType half, const void *source, void *target, const Rows &rows) {
  if (convertsHalvesFast())
    return narrowVectors(half, source, target, rows);
  convertOneByOne(DType::F32, source, half, target, rows);
}

} // namespace dtc
