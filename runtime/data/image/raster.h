#pragma once

#include "formats/recipe/data_options.h"

#include <algorithm>
#include <vector>

namespace dtc::data {

using transform::Extent;
using transform::Interpolation;

/// The most pixels that an image may have. It bounds what a damaged header can make us allocate.
inline constexpr int64_t kMaxPixels = int64_t{1} << 27;

/// A rectangle of pixels.
struct Box {
  int top = 0;
  int left = 0;
  Extent size;

  bool liesIn(Extent image) const {
    return top >= 0 && left >= 0 && top + size.height <= image.height &&
           left + size.width <= image.width;
  }
};

/// Pixels row by row, each with its channels together. Bytes span 0 to 255, and floats any range.
template <typename T>
struct Raster {
  Raster() = default;
  /// All zero.
  Raster(Extent size, int channels)
      : size(size), channels(channels), values(size.height * rowLength()) {}

  int64_t rowLength() const { return int64_t{size.width} * channels; }
  T *at(int y, int x = 0) { return values.data() + y * rowLength() + x * channels; }
  const T *at(int y, int x = 0) const { return values.data() + y * rowLength() + x * channels; }

  /// What lies outside the image becomes zero.
  Raster cropped(const Box &box) const {
    Raster result(box.size, channels);
    const int left = std::max(box.left, 0), right = std::min(box.left + box.size.width, size.width);
    const int bottom = std::min(box.top + box.size.height, size.height);
    for (int y = std::max(box.top, 0); y < bottom && left < right; ++y)
      std::copy(at(y, left), at(y, right), result.at(y - box.top, left - box.left));
    return result;
  }

  /// Mirrors left and right.
  void flip() {
    for (int y = 0; y < size.height; ++y)
      for (T *left = at(y), *right = at(y, size.width - 1); left < right;
           left += channels, right -= channels)
        for (int channel = 0; channel < channels; ++channel)
          std::swap(left[channel], right[channel]);
  }

  Extent size;
  int channels = 0;
  std::vector<T> values;
};

using ByteRaster = Raster<uint8_t>;

/// The brightness of a red, a green and a blue byte, by ITU-R 601 and rounded as Pillow does.
inline uint8_t lumaOf(const uint8_t *rgb) {
  return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
}

/// From grey to RGB, or the reverse.
inline ByteRaster withChannels(ByteRaster raster, int channels) {
  if (raster.channels == channels)
    return raster;
  ByteRaster result(raster.size, channels);
  for (size_t i = 0; i < result.values.size(); ++i)
    result.values[i] = channels == 1 ? lumaOf(&raster.values[3 * i]) : raster.values[i / 3];
  return result;
}

/// From one plane for each channel.
template <typename T>
Raster<T> interleaved(const T *planes, Extent size, int channels) {
  Raster<T> raster(size, channels);
  for (int channel = 0; channel < channels; ++channel)
    for (size_t i = channel; i < raster.values.size(); i += channels)
      raster.values[i] = *planes++;
  return raster;
}

} // namespace dtc::data
