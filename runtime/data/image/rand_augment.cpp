#include "runtime/data/image/rand_augment.h"

#include <cmath>
#include <numbers>

namespace dtc::data {
namespace {

using Op = transform::RandAugment::Op;
using Table = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

/// The pixel at (x, y) comes from (xx * x + xy * y + x0, yx * x + yy * y + y0).
struct Affine {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;
};

/// Takes the nearest pixel, or black outside the image, in Pillow's fixed-point arithmetic.
void warp(const Affine &map, ByteRaster &image) {
  constexpr int kFraction = 16;
  auto fix = [](double value) {
    return static_cast<int64_t>(std::floor(std::ldexp(value, kFraction) + 0.5));
  };
  const int64_t xx = fix(map.xx), xy = fix(map.xy), x0 = fix(map.x0 + (map.xx + map.xy) / 2);
  const int64_t yx = fix(map.yx), yy = fix(map.yy), y0 = fix(map.y0 + (map.yx + map.yy) / 2);
  const auto [height, width] = image.size;
  ByteRaster result(image.size, image.channels);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const int64_t fromX = (xx * x + xy * y + x0) >> kFraction;
      const int64_t fromY = (yx * x + yy * y + y0) >> kFraction;
      if (fromX >= 0 && fromX < width && fromY >= 0 && fromY < height)
        std::copy_n(image.at(fromY, fromX), image.channels, result.at(y, x));
    }
  }
  image = std::move(result);
}

void rotate(double degrees, ByteRaster &image) {
  const double angle = degrees * std::numbers::pi / 180, cos = std::cos(angle),
               sin = std::sin(angle);
  const double x = image.size.width / 2.0, y = image.size.height / 2.0;
  warp({cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y}, image);
}

/// Moves each value away from that of `base` by `factor`: 0 gives the base, and 1 the image.
template <typename Base>
void enhance(double factor, ByteRaster &image, const Base &base) {
  const auto alpha = static_cast<float>(factor);
  for (size_t i = 0; i < image.values.size(); ++i) {
    const float from = base(i);
    image.values[i] =
        static_cast<uint8_t>(std::clamp(from + alpha * (image.values[i] - from), 0.0F, 255.0F));
  }
}

int meanLuma(const ByteRaster &image) {
  const ByteRaster grey = withChannels(image, 1);
  int64_t sum = 0;
  for (const uint8_t value : grey.values)
    sum += value;
  return static_cast<int>((2 * sum + std::ssize(grey.values)) / (2 * std::ssize(grey.values)));
}

/// Pillow's SMOOTH filter, which leaves the border as it is.
ByteRaster smoothed(const ByteRaster &image) {
  ByteRaster result = image;
  const int64_t length = image.rowLength(), step = image.channels;
  for (int y = 1; y + 1 < image.size.height; ++y) {
    const uint8_t *above = image.at(y - 1), *row = image.at(y), *below = image.at(y + 1);
    auto column = [&](int64_t i) { return above[i] + row[i] + below[i]; };
    uint8_t *target = result.at(y);
    for (int64_t i = step; i + step < length; ++i)
      target[i] = (column(i - step) + column(i) + column(i + step) + 4 * row[i] + 6) / 13;
  }
  return result;
}

/// Passes each channel through the table that `tableFor` makes of its histogram.
void remap(ByteRaster &image, bool (*tableFor)(const Histogram &, Table &)) {
  for (int channel = 0; channel < image.channels; ++channel) {
    Histogram histogram{};
    for (size_t i = channel; i < image.values.size(); i += image.channels)
      ++histogram[image.values[i]];
    if (Table table{}; tableFor(histogram, table))
      for (size_t i = channel; i < image.values.size(); i += image.channels)
        image.values[i] = table[image.values[i]];
  }
}

std::pair<int, int> darkestAndBrightest(const Histogram &histogram) {
  int darkest = 0, brightest = 255;
  while (histogram[darkest] == 0)
    ++darkest;
  while (histogram[brightest] == 0)
    --brightest;
  return {darkest, brightest};
}

bool stretchContrast(const Histogram &histogram, Table &table) {
  const auto [darkest, brightest] = darkestAndBrightest(histogram);
  if (darkest == brightest)
    return false;
  const double scale = 255.0 / (brightest - darkest);
  for (int value = darkest; value <= brightest; ++value)
    table[value] = static_cast<uint8_t>(std::min(value * scale - darkest * scale, 255.0));
  return true;
}

bool equalize(const Histogram &histogram, Table &table) {
  const int brightest = darkestAndBrightest(histogram).second;
  int64_t darker = 0;
  for (int value = 0; value < brightest; ++value)
    darker += histogram[value];
  const int64_t step = darker / 255;
  if (step == 0)
    return false;
  int64_t seen = step / 2;
  for (int value = 0; value < 256; seen += histogram[value++])
    table[value] = std::min<int64_t>(seen / step, 255);
  return true;
}

/// `level` runs from 0 to 1, and `sign` is 1 or -1.
void apply(Op op, double level, double sign, ByteRaster &image) {
  auto shift = [&](int side) { return sign * std::trunc(150.0 / 331 * side * level); };
  // torchvision keeps its magnitudes in f32.
  const double shear = sign * static_cast<float>(0.3 * level);
  const double factor = 1 + sign * static_cast<float>(0.9 * level);
  switch (op) {
  case Op::Identity:
    return;
  case Op::ShearX:
    return warp({.xy = shear}, image);
  case Op::ShearY:
    return warp({.yx = shear}, image);
  case Op::TranslateX:
    return warp({.x0 = shift(image.size.width)}, image);
  case Op::TranslateY:
    return warp({.y0 = shift(image.size.height)}, image);
  case Op::Rotate:
    return rotate(sign * 30 * level, image);
  case Op::Brightness:
    return enhance(factor, image, [](size_t) { return 0; });
  case Op::Color:
    return enhance(factor, image,
                   [grey = withChannels(withChannels(image, 1), image.channels)](size_t i) {
                     return grey.values[i];
                   });
  case Op::Contrast:
    return enhance(factor, image, [mean = meanLuma(image)](size_t) { return mean; });
  case Op::Sharpness:
    return enhance(factor, image, [soft = smoothed(image)](size_t i) { return soft.values[i]; });
  case Op::Posterize: {
    const int kept = 0xFF << std::lround(4 * level);
    for (uint8_t &value : image.values)
      value &= kept;
    return;
  }
  case Op::Solarize: {
    const auto threshold = static_cast<float>(255 * (1 - level));
    for (uint8_t &value : image.values)
      value = value < threshold ? value : 255 - value;
    return;
  }
  case Op::AutoContrast:
    return remap(image, stretchContrast);
  case Op::Equalize:
    return remap(image, equalize);
  }
}

} // namespace

void randAugment(const transform::RandAugment &step, Random &random, ByteRaster &image) {
  const double level = 1.0 * step.magnitude / transform::RandAugment::kMaxMagnitude;
  for (int layer = 0; layer < step.layers; ++layer) {
    const Op op = step.ops[random.below(std::ssize(step.ops))];
    apply(op, level, random.chance(0.5) ? 1 : -1, image);
  }
}

} // namespace dtc::data
