// Gives buffers offsets such that two which are live at the same time never overlap.
#pragma once

#include <cstdint>
#include <span>

namespace dtc {

/// A buffer, and the times during which it is needed.
struct LiveRange {
  int64_t bytes = 0;
  /// Both times are included, and neither is negative.
  int64_t first = 0;
  int64_t last = 0;
  /// Set by `pack`.
  int64_t offset = 0;
};

/// Sets the offsets, and returns the bytes that all buffers need together. Offsets are sums of
/// sizes, so they are aligned if the sizes are.
int64_t pack(std::span<LiveRange> buffers);

/// The end of the highest buffer.
int64_t topOf(std::span<const LiveRange> buffers);

/// The most bytes that are live at one time. No packing needs fewer.
int64_t mostLiveBytes(std::span<const LiveRange> buffers);

} // namespace dtc
