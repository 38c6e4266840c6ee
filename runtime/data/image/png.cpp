#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <png.h>

namespace dtc::data {
namespace {

/// It throws through libpng, whose frames hold nothing that needs releasing.
[[noreturn]] void fail(png_structp /*png*/, const char *cause) {
  throw Damage("the PNG image is damaged: {}", cause);
}

void take(png_structp png, png_bytep target, size_t count) {
  auto &rest = *static_cast<std::string_view *>(png_get_io_ptr(png));
  if (count > rest.size())
    throw Damage("the PNG image is truncated");
  rest.remove_prefix(rest.copy(reinterpret_cast<char *>(target), count));
}

struct Decoder {
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail,
                                           [](png_structp, const char *) {});
  png_infop info = png_create_info_struct(png);
};

} // namespace

ByteRaster decodePng(std::string_view bytes) {
  const Decoder decoder;
  if (!decoder.info)
    throw std::bad_alloc();
  png_structp png = decoder.png;
  png_set_read_fn(png, &bytes, take);
  // Leaves comments, colour profiles and the like unread.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_read_info(png, decoder.info);
  const Extent size =
      checkedSize(png_get_image_height(png, decoder.info), png_get_image_width(png, decoder.info));

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  ByteRaster pixels(size, png_get_channels(png, decoder.info));
  for (int pass = 0; pass < passes; ++pass)
    for (int y = 0; y < size.height; ++y)
      png_read_row(png, pixels.at(y), nullptr);
  return pixels;
}

} // namespace dtc::data
