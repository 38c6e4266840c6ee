#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <gif_lib.h>

namespace dtc::data {
namespace {

[[noreturn]] void fail(int code) {
  const char *cause = GifErrorString(code);
  if (code == D_GIF_ERR_READ_FAILED || cause == nullptr)
    throw Damage("the GIF image is truncated");
  throw Damage("the GIF image is damaged: {}", cause);
}

void check(const GifFileType &gif, int status) {
  if (status != GIF_OK)
    fail(gif.Error);
}

int take(GifFileType *gif, GifByteType *target, int count) {
  auto &rest = *static_cast<std::string_view *>(gif->UserData);
  const size_t got = rest.copy(reinterpret_cast<char *>(target), count);
  rest.remove_prefix(got);
  return static_cast<int>(got);
}

/// Reads up to the pixels of the first frame. Returns the colour around it, which for Pillow is the
/// transparent one or else the first.
uint8_t seekFirstFrame(GifFileType &gif) {
  GraphicsControlBlock control{.TransparentColor = NO_TRANSPARENT_COLOR};
  for (GifRecordType type{};;) {
    check(gif, DGifGetRecordType(&gif, &type));
    if (type == IMAGE_DESC_RECORD_TYPE)
      break;
    if (type != EXTENSION_RECORD_TYPE)
      throw Damage("the GIF image has no frame");
    int code = 0;
    GifByteType *block = nullptr;
    check(gif, DGifGetExtension(&gif, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr)
      check(gif, DGifGetExtensionNext(&gif, &block));
  }
  check(gif, DGifGetImageDesc(&gif));
  return std::max(control.TransparentColor, 0);
}

struct Closer {
  void operator()(GifFileType *gif) const { DGifCloseFile(gif, nullptr); }
};

} // namespace

ByteRaster decodeGif(std::string_view bytes) {
  int code = 0;
  const std::unique_ptr<GifFileType, Closer> gif(DGifOpen(&bytes, take, &code));
  if (!gif)
    fail(code);
  const uint8_t background = seekFirstFrame(*gif);
  const GifImageDesc &frame = gif->Image;
  const ColorMapObject *palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  if (palette == nullptr || frame.Width == 0 || frame.Height == 0)
    throw Damage("the GIF image has no colours or no pixels");
  ByteRaster indices(checkedSize(std::max(gif->SHeight, frame.Top + frame.Height),
                                 std::max(gif->SWidth, frame.Left + frame.Width)),
                     1);
  std::ranges::fill(indices.values, background);

  // The first row and the distance between rows, for each pass over the frame.
  using Passes = std::vector<std::pair<int, int>>;
  for (const auto &[first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}})
    for (int y = first; y < frame.Height; y += step)
      check(*gif, DGifGetLine(gif.get(), indices.at(frame.Top + y, frame.Left), frame.Width));

  std::array<GifColorType, 256> colours{};
  std::copy_n(palette->Colors, palette->ColorCount, colours.begin());
  ByteRaster pixels(indices.size, 3);
  uint8_t *next = pixels.values.data();
  for (const uint8_t index : indices.values)
    for (const uint8_t value : {colours[index].Red, colours[index].Green, colours[index].Blue})
      *next++ = value;
  return pixels;
}

} // namespace dtc::data
