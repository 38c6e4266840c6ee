#include "runtime/data/image/picture.h"

#include "support/checksum.h"

namespace dtc::data {
namespace {

/// Writes one channel as floats that lie `stride` apart, with torchvision's arithmetic.
template <typename T>
void convertChannel(const Raster<T> &raster, int channel, const transform::Normalize *step,
                    float *target, int stride) {
  auto pick = [&](const std::vector<double> &values) {
    return static_cast<float>(values[values.size() == 1 ? 0 : channel]);
  };
  const float mean = step ? pick(step->mean) : 0, deviation = step ? pick(step->deviation) : 1;
  const T *values = raster.values.data();
  const size_t count = raster.values.size(), channels = raster.channels;
  if constexpr (std::is_same_v<T, float>) {
    for (size_t i = channel; i < count; i += channels, target += stride)
      *target = (values[i] - mean) / deviation;
  } else {
    std::array<float, 256> table{};
    for (int byte = 0; byte < 256; ++byte)
      table[byte] = (static_cast<float>(byte) / 255 - mean) / deviation;
    for (size_t i = channel; i < count; i += channels, target += stride)
      *target = table[values[i]];
  }
}

/// JPEG's own reduction is cheap but coarse, so it leaves a factor of two or more to the filter.
int reductionFor(Extent from, Extent to, Interpolation filter) {
  int reduction = 1;
  while (filter != Interpolation::Nearest && reduction < 8 &&
         from.height >= 4 * reduction * to.height && from.width >= 4 * reduction * to.width)
    reduction *= 2;
  return reduction;
}

} // namespace

Picture::Picture(std::string file, int channels)
    : fileChecksum_(checksumOf(file.data(), std::ssize(file))) {
  const ImageType &type = imageTypeOf(file);
  fileType_ = type.name;
  if (type.decode == nullptr) {
    Jpeg jpeg(std::move(file));
    const Box whole{.size = jpeg.size()};
    state_ = Encoded{std::move(jpeg), whole, channels};
  } else {
    state_ = withChannels(type.decode(file), channels);
  }
}

template <typename Visit>
void Picture::withRaster(const Visit &visit) {
  if (auto *floats = std::get_if<Raster<float>>(&state_))
    visit(*floats);
  else
    visit(bytes());
}

ByteRaster &Picture::bytes() {
  if (auto *encoded = std::get_if<Encoded>(&state_)) {
    const Jpeg::Part part = std::move(encoded->jpeg).decode(encoded->box, 1);
    const Box box{0, static_cast<int>(part.window.left), encoded->box.size};
    state_ = withChannels(part.pixels.cropped(box), encoded->channels);
  }
  return std::get<ByteRaster>(state_);
}

uint64_t Picture::checksum() {
  uint64_t result = fileChecksum_.value_or(0);
  if (!fileChecksum_)
    withRaster([&](const auto &raster) {
      const auto pixels = std::as_bytes(std::span(raster.values));
      result = checksumOf(pixels.data(), std::ssize(pixels));
    });
  return result;
}

Extent Picture::size() const {
  if (const auto *encoded = std::get_if<Encoded>(&state_))
    return encoded->box.size;
  const auto *floats = std::get_if<Raster<float>>(&state_);
  return floats ? floats->size : std::get<ByteRaster>(state_).size;
}

void Picture::crop(const Box &box) {
  if (auto *encoded = std::get_if<Encoded>(&state_); encoded && box.liesIn(size()))
    encoded->box = {encoded->box.top + box.top, encoded->box.left + box.left, box.size};
  else
    withRaster([&](auto &raster) { raster = raster.cropped(box); });
}

void Picture::resize(Extent size, Interpolation filter) {
  if (size == this->size())
    return;
  if (auto *encoded = std::get_if<Encoded>(&state_)) {
    Jpeg::Part part = std::move(encoded->jpeg)
                          .decode(encoded->box, reductionFor(encoded->box.size, size, filter));
    const int channels = encoded->channels;
    // Whichever way the channels change, the filter works on the fewer.
    const int fewer = std::min(channels, part.pixels.channels);
    state_ = withChannels(
        data::resize(withChannels(std::move(part.pixels), fewer), part.window, size, filter),
        channels);
    return;
  }
  withRaster([&](auto &raster) {
    raster = data::resize(raster, Window::of({.size = raster.size}), size, filter);
  });
}

void Picture::flip() {
  withRaster([](auto &raster) { raster.flip(); });
}

void Picture::normalize(const transform::Normalize &step) {
  Raster<float> result;
  withRaster([&](const auto &raster) {
    result = {raster.size, raster.channels};
    for (int channel = 0; channel < raster.channels; ++channel)
      convertChannel(raster, channel, &step, &result.values[channel], raster.channels);
  });
  state_ = std::move(result);
}

void Picture::writePlanes(const transform::Normalize *last, std::span<float> planes) {
  withRaster([&](const auto &raster) {
    for (int channel = 0; channel < raster.channels; ++channel)
      convertChannel(raster, channel, last, &planes[planes.size() / raster.channels * channel], 1);
  });
}

} // namespace dtc::data
