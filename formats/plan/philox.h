// The constants of the random numbers, which generated kernels and the runtime's own both draw.
#pragma once

#include <cstdint>

namespace dtc {

/// The multiplier and the key's increment of Philox2x32-10 (Salmon et al., 2011).
inline constexpr uint32_t kPhiloxMultiplier = 0xD256D193, kPhiloxKeyStep = 0x9E3779B9;
inline constexpr int kPhiloxRounds = 10;
/// A uniform number in [0, 1) is made of this many of the low bits.
inline constexpr int kUniformBits = 24;

} // namespace dtc
