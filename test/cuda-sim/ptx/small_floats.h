// The two 16-bit floating-point formats.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace cudasim {

/// In the order of the processor's rounding control.
enum class Rounding { Nearest, Down, Up, TowardZero };

inline double roundToInteger(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Nearest:
    return __builtin_roundeven(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::TowardZero:
    break;
  }
  return std::trunc(value);
}

template <int FractionBits>
struct SmallFloat {
  static constexpr int kBias = (1 << (14 - FractionBits)) - 1;
  static constexpr int kInfinity = 0x7FFF >> FractionBits << FractionBits;

  static float widen(uint16_t bits) {
    // Move the fields to where an f32 has them, then correct the bias by a multiplication.
    uint32_t magnitude = bits & 0x7FFFU, moved = magnitude << (23 - FractionBits);
    if constexpr (kBias != 127) {
      float scaled = std::bit_cast<float>(moved) * std::bit_cast<float>((254 - kBias) << 23);
      moved = magnitude >= kInfinity ? moved | 0x7F80'0000 : std::bit_cast<uint32_t>(scaled);
    }
    return std::bit_cast<float>(moved | (bits & 0x8000U) << 16);
  }

  [[gnu::noinline]] static uint16_t narrow(double value, Rounding rounding = Rounding::Nearest) {
    if (std::isnan(value))
      return 0x7FFF;
    int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isinf(value))
      return sign | kInfinity;
    int exponent =
        std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, 1 - kBias);
    auto scale = std::bit_cast<double>(static_cast<uint64_t>(1023 + FractionBits - exponent) << 52);
    auto units = static_cast<int>(std::abs(roundToInteger(value * scale, rounding)));
    // The leading 1 of `units` carries into the exponent field.
    int magnitude = ((exponent + kBias - 1) << FractionBits) + units;
    bool mayOverflow =
        rounding == Rounding::Nearest || rounding == (sign != 0 ? Rounding::Down : Rounding::Up);
    return sign | std::min(magnitude, mayOverflow ? kInfinity : kInfinity - 1);
  }
};

using Half = SmallFloat<10>;
using BrainFloat = SmallFloat<7>;

} // namespace cudasim
