#pragma once

#include "runtime/data/image/raster.h"

namespace dtc::data {

/// A rectangle whose edges may lie inside pixels.
struct Window {
  double top = 0;
  double left = 0;
  double height = 0;
  double width = 0;

  static Window of(const Box &box) {
    return {1.0 * box.top, 1.0 * box.left, 1.0 * box.size.height, 1.0 * box.size.width};
  }
};

/// Resamples a window of an image with Pillow's antialiasing filters. Pixels that the window does
/// not touch play no part, as if it had been cropped first. T is uint8_t or float.
template <typename T>
Raster<T> resize(const Raster<T> &source, const Window &window, Extent size, Interpolation filter);

} // namespace dtc::data
