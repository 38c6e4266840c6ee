#include "support/convert.h"

#include "support/halves.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace dtc {
namespace {

/// A 16-bit float with `Fraction` bits after the point.
template <int Fraction>
struct Float16 {
  static constexpr int kBias = (1 << (14 - Fraction)) - 1;
  static constexpr int kInfinity = 0x7FFF >> Fraction << Fraction;
  static constexpr int kSign = 0x8000;

  Float16() = default;

  explicit Float16(double value) {
    int magnitude = kInfinity;
    if (std::isnan(value)) {
      magnitude |= 1 << (Fraction - 1);
    } else if (std::isfinite(value)) {
      // A significand that rounds up to the next power of two carries into the exponent.
      const int exponent = value == 0 ? 1 - kBias : std::max(std::ilogb(value), 1 - kBias);
      const auto significand =
          static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), Fraction - exponent)));
      magnitude = std::min(((exponent + kBias - 1) << Fraction) + significand, kInfinity);
    }
    bits = static_cast<uint16_t>(magnitude | (std::signbit(value) ? kSign : 0));
  }

  explicit operator double() const {
    const uint64_t magnitude = bits & ~kSign;
    double value = 0;
    if (magnitude >= kInfinity)
      value = magnitude == kInfinity ? HUGE_VAL : std::nan("");
    else if (magnitude >> Fraction == 0)
      value = std::ldexp(static_cast<double>(magnitude), 1 - kBias - Fraction);
    else
      value = std::bit_cast<double>((magnitude << (52 - Fraction)) +
                                    (static_cast<uint64_t>(1023 - kBias) << 52));
    return (bits & kSign) != 0 ? -value : value;
  }

  uint16_t bits;
};

/// A byte that is true unless it is 0, as files may hold other values than 1.
struct Bool {
  Bool() = default;
  template <typename T>
  explicit Bool(T value) : byte(value != 0) {}
  explicit operator int64_t() const { return byte != 0; }
  uint8_t byte;
};

template <typename Visitor>
void visitType(DType dtype, const Visitor &visit) {
  switch (dtype) {
  case DType::Bool:
    return visit(Bool{});
  case DType::U8:
    return visit(uint8_t{});
  case DType::I8:
    return visit(int8_t{});
  case DType::I16:
    return visit(int16_t{});
  case DType::I32:
    return visit(int32_t{});
  case DType::I64:
    return visit(int64_t{});
  case DType::F16:
    return visit(Float16<10>{});
  case DType::BF16:
    return visit(Float16<7>{});
  case DType::F32:
    return visit(float{});
  case DType::F64:
    return visit(double{});
  }
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value))
      return 0;
    if (value >= static_cast<double>(Limits::max()))
      return Limits::max();
    return static_cast<To>(std::max(value, static_cast<double>(Limits::min())));
  } else {
    return static_cast<To>(value);
  }
}

/// Goes through a block of `Wide`, which holds the source exactly, so that the code grows with the
/// number of types and not with its square.
template <typename Wide>
void convertThrough(DType from, const char *source, DType to, char *target, int64_t count,
                    int64_t sourceStep, int64_t targetStep) {
  std::array<Wide, 256> block;
  for (int64_t done = 0; done < count; done += std::ssize(block)) {
    const int64_t size = std::min(std::ssize(block), count - done);
    visitType(from, [&]<typename From>(From value) {
      if constexpr (std::is_constructible_v<Wide, From>)
        for (int64_t i = 0; i < size; ++i) {
          std::memcpy(&value, source + (done + i) * sourceStep, sizeof value);
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign.
          block[i] = static_cast<Wide>(value);
        }
    });
    visitType(to, [&]<typename To>(To value) {
      for (int64_t i = 0; i < size; ++i) {
        value = narrow<To>(block[i]);
        std::memcpy(target + (done + i) * targetStep, &value, sizeof value);
      }
    });
  }
}

/// The bits of magnitude that the type holds exactly, in the order of DType.
constexpr std::array<int, 10> kPrecision = {1, 8, 7, 15, 31, 63, 11, 8, 24, 53};

} // namespace

bool isLossless(DType from, DType to) {
  if (isFloat(from))
    return from == to || (isFloat(to) && bytesOf(to) > bytesOf(from));
  if (to == DType::Bool || to == DType::U8)
    return from == DType::Bool || from == to;
  return kPrecision.at(static_cast<size_t>(from)) <= kPrecision.at(static_cast<size_t>(to));
}

void convertElements(DType from, const void *source, DType to, void *target, int64_t count,
                     int64_t sourceStride, int64_t targetStride) {
  const auto *in = static_cast<const char *>(source);
  auto *out = static_cast<char *>(target);
  const int64_t bytes = bytesOf(from);
  if (count == 0)
    return;
  const bool isDense = sourceStride == 1 && targetStride == 1;
  if (isDense && from == to && from != DType::Bool)
    std::memcpy(out, in, count * bytes);
  else if (isDense && isHalf(from) && to == DType::F32 && convertsHalvesFast())
    widenRows(from, in, out, {1, count, 0, 0});
  else if (isDense && from == DType::F32 && isHalf(to) && convertsHalvesFast())
    narrowRows(to, in, out, {1, count, 0, 0});
  else if (isFloat(from))
    convertThrough<double>(from, in, to, out, count, sourceStride * bytes,
                           targetStride * bytesOf(to));
  else
    convertThrough<int64_t>(from, in, to, out, count, sourceStride * bytes,
                            targetStride * bytesOf(to));
}

} // namespace dtc
