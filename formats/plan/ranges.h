// Rules about ranges of memory that both the compiler's verifiers and the plan's validator apply.
#pragma once

#include <algorithm>
#include <cstdint>

namespace dtc {

/// Whether `bytes` bytes stay inside [0, room) if they begin at `start` and move on by `stride`
/// between each two of `count` iterations. Any of the numbers may be out of range.
inline bool staysInside(int64_t start, int64_t bytes, int64_t stride, int64_t count, int64_t room) {
  int64_t last = 0;
  return !__builtin_mul_overflow(stride, std::max<int64_t>(count, 1) - 1, &last) &&
         !__builtin_add_overflow(last, start, &last) && std::min(start, last) >= 0 && bytes >= 0 &&
         bytes <= room && std::max(start, last) <= room - bytes;
}

} // namespace dtc
