#include "runtime/data/image/resize.h"

#include <cmath>
#include <cstring>

namespace dtc::data {
namespace {

double weightAt(Interpolation filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Interpolation::Bilinear)
    return std::max(1 - x, 0.0);
  if (x < 1)
    return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// Along one axis, each result is a weighted sum of `count` source pixels in a row.
struct Taps {
  Taps(double start, double length, int sourceSize, int size, Interpolation filter)
      : begin(static_cast<int>(start)),
        end(std::min(static_cast<int>(std::ceil(start + length)), sourceSize)), firsts(size) {
    const double step = length / size, blur = std::max(step, 1.0);
    const double reach =
        filter == Interpolation::Nearest ? 0.5 : blur * (filter == Interpolation::Bilinear ? 1 : 2);
    count = std::min(static_cast<int>(std::ceil(2 * reach)), end - begin);
    weights.resize(static_cast<size_t>(size) * count);
    // Summed up as Pillow does, so that the nearest of two equally near pixels is the same one.
    double offset = step / 2;
    for (int i = 0; i < size; ++i, offset += step) {
      firsts[i] = std::clamp(static_cast<int>(start + offset + (0.5 - reach)), begin, end - count);
      float *weight = &weights[static_cast<size_t>(i) * count];
      double total = 0;
      for (int tap = 0; tap < count; ++tap)
        total += weight[tap] = static_cast<float>(
            count == 1 ? 1 : weightAt(filter, (firsts[i] + tap + 0.5 - start - offset) / blur));
      for (int tap = 0; tap < count; ++tap)
        weight[tap] = static_cast<float>(weight[tap] / total);
    }
  }

  /// The source pixels that take part.
  int begin, end;
  int count;
  std::vector<int> firsts;
  std::vector<float> weights;
};

// The loops below are compiled twice. Neither version fuses or reorders sums, so both give the
// same bits.
#define DTC_VECTORIZED __attribute__((target_clones("avx2", "default")))

DTC_VECTORIZED void widen(const uint8_t *__restrict source, int64_t count,
                          float *__restrict target) {
  for (int64_t i = 0; i < count; ++i)
    target[i] = source[i];
}

DTC_VECTORIZED void narrow(const float *__restrict source, int64_t count,
                           uint8_t *__restrict target) {
  for (int64_t i = 0; i < count; ++i)
    target[i] = std::clamp(static_cast<int>(std::floor(source[i] + 0.5F)), 0, 255);
}

DTC_VECTORIZED void accumulate(const uint8_t *__restrict source, float weight, int64_t count,
                               float *__restrict sums) {
  for (int64_t i = 0; i < count; ++i)
    sums[i] += weight * source[i];
}

void widen(const float *source, int64_t count, float *target) {
  std::copy_n(source, count, target);
}

void narrow(const float *source, int64_t count, float *target) {
  std::copy_n(source, count, target);
}

void accumulate(const float *source, float weight, int64_t count, float *sums) {
  for (int64_t i = 0; i < count; ++i)
    sums[i] += weight * source[i];
}

constexpr int kLanes = 4;

/// Takes four channels at a time, so both rows need that many floats of slack. What it writes past
/// a pixel, the next one overwrites. `Count` is taps.count, or 0 for any.
template <int Count>
void resampleRow(const float *source, const Taps &taps, int channels, float *target) {
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));
  const int count = Count != 0 ? Count : taps.count;
  const float *weight = taps.weights.data();
  for (const int first : taps.firsts) {
    for (int channel = 0; channel < channels; channel += kLanes) {
      const float *pixel = source + (first - taps.begin) * channels + channel;
      Lanes sum{}, values;
      for (int tap = 0; tap < count; ++tap, pixel += channels) {
        std::memcpy(&values, pixel, sizeof values);
        sum += weight[tap] * values;
      }
      std::memcpy(target + channel, &sum, sizeof sum);
    }
    weight += count;
    target += channels;
  }
}

} // namespace

// Across and then down, rounding bytes in between, as Pillow does.
template <typename T>
Raster<T> resize(const Raster<T> &source, const Window &window, Extent size, Interpolation filter) {
  const Taps across(window.left, window.width, source.size.width, size.width, filter);
  const Taps down(window.top, window.height, source.size.height, size.height, filter);
  const int channels = source.channels;
  const auto resample = across.count == 2   ? resampleRow<2>
                        : across.count == 3 ? resampleRow<3>
                        : across.count == 4 ? resampleRow<4>
                                            : resampleRow<0>;
  Raster<T> result(size, channels);
  // The rows that the current row of the result reads, each at its number modulo their count.
  Raster<T> narrowed({down.count, size.width}, channels);
  const int64_t sourceLength = int64_t{across.end - across.begin} * channels;
  const int64_t length = result.rowLength();
  std::vector<float> row(sourceLength + kLanes), sums(length + kLanes);

  for (int y = 0, next = 0; y < size.height; ++y) {
    const int first = down.firsts[y];
    for (next = std::max(next, first); next < first + down.count; ++next) {
      widen(source.at(next, across.begin), sourceLength, row.data());
      resample(row.data(), across, channels, sums.data());
      narrow(sums.data(), length, narrowed.at(next % down.count));
    }
    std::ranges::fill(sums, 0);
    for (int tap = 0; tap < down.count; ++tap)
      if (const float weight = down.weights[static_cast<size_t>(y) * down.count + tap]; weight != 0)
        accumulate(narrowed.at((first + tap) % down.count), weight, length, sums.data());
    narrow(sums.data(), length, result.at(y));
  }
  return result;
}

template Raster<uint8_t> resize(const Raster<uint8_t> &, const Window &, Extent, Interpolation);
template Raster<float> resize(const Raster<float> &, const Window &, Extent, Interpolation);

} // namespace dtc::data
