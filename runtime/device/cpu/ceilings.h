// How fast this machine can compute, and move memory.
#pragma once

#include "runtime/comm/group.h"

#include <optional>

namespace dtc::cpu {

/// For one rank, while all the others do the same.
struct Ceilings {
  /// Takes a fraction of a second, on the threads that a device would have. Every rank must call
  /// this. It streams through memory of its own, at most `mostBytes`.
  static Ceilings measure(Group &ranks, std::optional<int> threads,
                          std::optional<int64_t> mostBytes);

  /// Multiplications and additions of f32 in registers, in the processor's widest vectors.
  double flopsPerSecond = 0;
  /// Read plus written, by a loop that changes an array in place.
  double bytesPerSecond = 0;
};

} // namespace dtc::cpu
