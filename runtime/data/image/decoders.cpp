#include "runtime/data/image/decoders.h"

#include "runtime/data/damage.h"
#include "support/file_kind.h"

namespace dtc::data {

Extent checkedSize(int64_t height, int64_t width) {
  if (height < 1 || width < 1 || height > kMaxPixels / width)
    throw Damage("the image is {} x {} pixels, which is too {}", height, width,
                 height < 1 || width < 1 ? "small" : "large");
  return {static_cast<int>(height), static_cast<int>(width)};
}

const ImageType &imageTypeOf(std::string_view bytes) {
  using namespace std::string_view_literals;
  static constexpr std::array<ImageType, 9> kTypes = {{
      {"JPEG", 0, "\xFF\xD8", nullptr},
      {"PNG", 0, "\x89PNG", decodePng},
      {"WebP", 8, "WEBP", decodeWebp},
      {"BMP", 0, "BM", decodeBmp},
      {"GIF", 0, "GIF8", decodeGif},
      {"TIFF", 0, "II*\0"sv, decodeTiff},
      {"TIFF", 0, "MM\0*"sv, decodeTiff},
      {"TIFF", 0, "II+\0"sv, decodeTiff},
      {"TIFF", 0, "MM\0+"sv, decodeTiff},
  }};
  for (const ImageType &type : kTypes)
    if (bytes.size() > type.offset && bytes.substr(type.offset).starts_with(type.mark))
      return type;
  if (bytes.empty())
    throw Damage("the image is empty");
  const std::string_view kind = kindOfFile(bytes);
  throw Damage("the image is {}{}not {}", kind, kind.empty() ? "" : ", and ", kImageTypes);
}

} // namespace dtc::data
