#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <stb/stb_image.h>

namespace dtc::data {
namespace {

/// stb makes up zeros beyond the end of a file, so this notes whether it asked for any.
struct Input {
  std::string_view rest;
  bool ranOut = false;

  static int read(void *self, char *target, int count) {
    auto &input = *static_cast<Input *>(self);
    input.ranOut |= input.rest.empty();
    const size_t got = input.rest.copy(target, count);
    input.rest.remove_prefix(got);
    return static_cast<int>(got);
  }
  static void skip(void *self, int count) {
    std::string_view &rest = static_cast<Input *>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int atEnd(void *self) { return static_cast<Input *>(self)->rest.empty() ? 1 : 0; }
};

/// Copies the usual kind of file, with three bytes for each pixel, on which stb is slow. Returns
/// false for any other. stb has checked the header.
bool copyPlainRows(std::string_view file, ByteRaster &pixels) {
  constexpr size_t kStartAt = 10, kHeaderSizeAt = 14, kHeightAt = 22, kBitsAt = 28;
  constexpr int32_t kLeastHeader = 40;
  auto field = [&](size_t at) {
    int32_t value = 0;
    file.copy(reinterpret_cast<char *>(&value), sizeof value, std::min(at, file.size()));
    return value;
  };
  const auto [height, width] = pixels.size;
  const int64_t start = field(kStartAt), stride = (int64_t{3} * width + 3) / 4 * 4;
  // The 16 bits after the depth are 0 without compression.
  if (field(kHeaderSizeAt) < kLeastHeader || field(kBitsAt) != 24 || start < kLeastHeader ||
      start + stride * height > std::ssize(file))
    return false;
  const bool isFromTop = field(kHeightAt) < 0;
  for (int y = 0; y < height; ++y) {
    const char *bgr = &file[start + stride * (isFromTop ? y : height - 1 - y)];
    uint8_t *rgb = pixels.at(y, 0);
    for (int x = 0; x < width; ++x, bgr += 3, rgb += 3)
      std::reverse_copy(bgr, bgr + 3, rgb);
  }
  return true;
}

} // namespace

ByteRaster decodeBmp(std::string_view bytes) {
  int width = 0, height = 0, channels = 0;
  if (!stbi_info_from_memory(reinterpret_cast<const stbi_uc *>(bytes.data()),
                             static_cast<int>(bytes.size()), &width, &height, &channels))
    throw Damage("the BMP image is damaged or compressed; save it as PNG");
  // A negative height says that the rows run from the top.
  ByteRaster pixels(checkedSize(std::abs(int64_t{height}), width), 3);
  if (copyPlainRows(bytes, pixels))
    return pixels;
  Input input{bytes};
  const stbi_io_callbacks callbacks{Input::read, Input::skip, Input::atEnd};
  const std::unique_ptr<stbi_uc, void (*)(void *)> rgb(
      stbi_load_from_callbacks(&callbacks, &input, &width, &height, &channels, 3), stbi_image_free);
  if (input.ranOut)
    throw Damage("the BMP image is truncated");
  if (!rgb || pixels.size != Extent{height, width})
    throw Damage("the BMP image is damaged");
  std::copy_n(rgb.get(), pixels.values.size(), pixels.values.begin());
  return pixels;
}

} // namespace dtc::data
