// Winograd's F(2, 3) and F(4, 3), as Lavin and Gray (2016) give them. The compiler transforms the
// filters and the runtime the images, so they must agree on the points of interpolation.
#pragma once

#include <array>
#include <cstdint>

namespace dtc::winograd {

/// F(2, 3) takes 0, 1, -1 and infinity. F(4, 3) takes 0, these two with both signs, and infinity.
/// They round several times less than the usual 1 and 2.
inline constexpr float kNear = 0.625F, kFar = 1.5F;

/// How much of a filter's `tap` goes into its transform at a point.
inline double multipleOfTap(int64_t tile, int64_t point, int64_t tap) {
  if (point == tile + 1)
    return tap == 2 ? 1 : 0;
  const std::array<double, 5> points = tile == 2
                                           ? std::array<double, 5>{0, 1, -1}
                                           : std::array<double, 5>{0, kNear, -kNear, kFar, -kFar};
  double multiple = tap == 0 ? 1 : tap == 1 ? points[point] : points[point] * points[point];
  for (int64_t other = 0; other <= tile; ++other)
    multiple /= other == point ? 1 : points[point] - points[other];
  return multiple;
}

} // namespace dtc::winograd
