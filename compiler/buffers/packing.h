// Lays out blocks of memory so that those that are live together do not overlap.
#pragma once

#include <cstdint>
#include <span>

namespace dtc {

struct Lifetime {
  int64_t bytes = 0;
  /// Live from the first of these moments through the last.
  int64_t first = 0;
  int64_t last = 0;
  /// Set by `pack`.
  int64_t offset = 0;
};

/// Tries several orders of the blocks, the largest first to begin with. Offsets are sums of
/// sizes, so they are aligned if the sizes are. Returns the bytes that all need together.
int64_t pack(std::span<Lifetime> blocks);

/// What no packing can do without.
int64_t mostLiveBytes(std::span<const Lifetime> blocks);

} // namespace dtc
