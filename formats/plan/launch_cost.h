// What it costs to launch a kernel, for fusion's choices and for the estimate of a step's time.
#pragma once

#include <bit>
#include <cstdint>

namespace dtc {

struct LaunchCost {
  double seconds;
  /// The bandwidth of a typical device, for choices that are made before the device is known.
  double typicalBytesPerSecond;

  /// Roughly how many bytes the memory moves in the time of one launch.
  constexpr int64_t bytes() const {
    return static_cast<int64_t>(
        std::bit_floor(static_cast<uint64_t>(seconds * typicalBytesPerSecond)));
  }
};

inline constexpr LaunchCost kCpuLaunch = {.seconds = 1e-6, .typicalBytesPerSecond = 50e9};
inline constexpr LaunchCost kCudaLaunch = {.seconds = 3e-6, .typicalBytesPerSecond = 2e12};

} // namespace dtc
