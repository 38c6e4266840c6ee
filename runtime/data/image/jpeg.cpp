#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <cmath>
#include <cstdio>
#include <jpeglib.h>
// It needs jpeglib.h first.
#include <jerror.h>

namespace dtc::data {
namespace {

// The callbacks throw through libjpeg, whose frames hold nothing that needs releasing.

[[noreturn]] void fail(j_common_ptr info) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  info->err->format_message(info, message.data());
  throw Damage("the JPEG image is damaged: {}", message.data());
}

/// libjpeg only warns where it makes up pixels. Its other warnings are about harmless quirks.
void failOnLostPixels(j_common_ptr info, int /*level*/) {
  const int code = info->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC)
    fail(info);
}

/// Each scan of a progressive file goes over the whole image, so a small file could take hours.
void limitScans(j_common_ptr info) {
  constexpr int kMaxScans = 500;
  if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > kMaxScans)
    throw Damage("the JPEG image has more than {} scans", kMaxScans);
}

/// Adobe's convention, which all files follow: the inks are stored inverted.
ByteRaster inksToRgb(const ByteRaster &inks) {
  ByteRaster rgb(inks.size, 3);
  const uint8_t *ink = inks.values.data();
  for (size_t i = 0; i < rgb.values.size(); i += 3, ink += 4)
    for (int channel = 0; channel < 3; ++channel)
      rgb.values[i + channel] = (ink[channel] * ink[3] + 127) / 255;
  return rgb;
}

} // namespace

struct Jpeg::Decoder {
  ~Decoder() { jpeg_destroy_decompress(&info); }

  std::string bytes;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{limitScans};
  jpeg_decompress_struct info{};
};

Jpeg::Jpeg(std::string bytes) : decoder_(std::make_unique<Decoder>()) {
  const std::string &file = decoder_->bytes = std::move(bytes);
  jpeg_decompress_struct &info = decoder_->info;
  info.err = jpeg_std_error(&decoder_->errors);
  info.err->error_exit = fail;
  info.err->emit_message = failOnLostPixels;
  jpeg_create_decompress(&info);
  info.progress = &decoder_->progress;
  jpeg_mem_src(&info, reinterpret_cast<const uint8_t *>(file.data()), file.size());
  jpeg_read_header(&info, TRUE);
  checkedSize(info.image_height, info.image_width);
  // A crop may end before the file does, so look for its last marker now.
  if (std::string_view(file).substr(file.size() - info.src->bytes_in_buffer).rfind("\xFF\xD9") ==
      std::string_view::npos)
    throw Damage("the JPEG image is truncated");
}

Jpeg::Jpeg(Jpeg &&other) noexcept = default;
Jpeg &Jpeg::operator=(Jpeg &&other) noexcept = default;
Jpeg::~Jpeg() = default;

Extent Jpeg::size() const {
  return {static_cast<int>(decoder_->info.image_height),
          static_cast<int>(decoder_->info.image_width)};
}

Jpeg::Part Jpeg::decode(const Box &box, int reduction) && {
  jpeg_decompress_struct &info = decoder_->info;
  if (info.out_color_space == JCS_UNKNOWN)
    throw Damage("the JPEG image has {} channels of no known kind", info.num_components);
  info.scale_denom = reduction;
  jpeg_start_decompress(&info);

  Window window{1.0 * box.top / reduction, 1.0 * box.left / reduction,
                1.0 * box.size.height / reduction, 1.0 * box.size.width / reduction};
  // Colour is interpolated between neighbours, so the box's edges need theirs.
  constexpr int kMargin = 4;
  auto left = static_cast<JDIMENSION>(std::max(window.left - kMargin, 0.0));
  const auto right = static_cast<JDIMENSION>(std::ceil(window.left + window.width) + kMargin);
  JDIMENSION width = std::min(right, info.output_width) - left;
  jpeg_crop_scanline(&info, &left, &width);
  const int top = static_cast<int>(window.top);
  const int height = static_cast<int>(std::ceil(window.top + window.height)) - top;
  if (top > 0)
    jpeg_skip_scanlines(&info, top);

  ByteRaster pixels({height, static_cast<int>(width)}, info.output_components);
  std::vector<JSAMPROW> rows(height);
  for (int y = 0; y < height; ++y)
    rows[y] = pixels.at(y);
  for (int y = 0; y < height;) {
    const JDIMENSION got = jpeg_read_scanlines(&info, &rows[y], height - y);
    if (got == 0)
      throw Damage("the JPEG image is truncated");
    y += static_cast<int>(got);
  }
  window.top -= top;
  window.left -= left;
  return {pixels.channels == 4 ? inksToRgb(pixels) : std::move(pixels), window};
}

} // namespace dtc::data
