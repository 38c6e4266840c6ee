#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <webp/demux.h>

namespace dtc::data {

ByteRaster decodeWebp(std::string_view bytes) {
  const WebPData file{reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()};
  int width = 0, height = 0;
  if (!WebPGetInfo(file.bytes, file.size, &width, &height))
    throw Damage("the WebP image is damaged: its header cannot be read");
  const Extent size = checkedSize(height, width);
  // This decoder takes a still image as an animation of one frame.
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder *)> decoder(
      WebPAnimDecoderNew(&file, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t *rgba = nullptr;
  int time = 0;
  if (!decoder || !WebPAnimDecoderGetInfo(decoder.get(), &canvas) ||
      checkedSize(canvas.canvas_height, canvas.canvas_width) != size ||
      !WebPAnimDecoderGetNext(decoder.get(), &rgba, &time))
    throw Damage("the WebP image is truncated or damaged");
  ByteRaster pixels(size, 3);
  for (size_t i = 0; i < pixels.values.size(); i += 3, rgba += 4)
    std::copy_n(rgba, 3, &pixels.values[i]);
  return pixels;
}

} // namespace dtc::data
