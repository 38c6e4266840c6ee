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

} // namespace

ByteRaster decodeBmp(std::string_view bytes) {
  int width = 0, height = 0, channels = 0;
  if (!stbi_info_from_memory(reinterpret_cast<const stbi_uc *>(bytes.data()),
                             static_cast<int>(bytes.size()), &width, &height, &channels))
    throw Damage("the BMP image is damaged or compressed; save it as PNG");
  // A negative height says that the rows run from the top.
  ByteRaster pixels(checkedSize(std::abs(int64_t{height}), width), 3);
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
