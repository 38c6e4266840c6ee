#include "runtime/data/damage.h"
#include "runtime/data/image/decoders.h"

#include <cstdio>
#include <tiffio.h>

// libtiff is linked statically, so these take the place of two of its codecs. That keeps their
// libraries out of dtc; JBIG's is under the GPL.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" int TIFFInitJBIG(TIFF *file, int /*scheme*/) {
  TIFFErrorExtR(file, nullptr, "JBIG and LERC compression are not supported; save it as PNG");
  return 0;
}
extern "C" int TIFFInitLERC(TIFF *file, int scheme) { return TIFFInitJBIG(file, scheme); }
// NOLINTEND(readability-identifier-naming)

namespace dtc::data {
namespace {

/// A TIFF file in memory, open at its first page.
class Tiff {
public:
  explicit Tiff(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions *)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), 8 * kMaxPixels);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), noteError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF *, void *, const char *, const char *, va_list) { return 1; },
        nullptr);
    file_.reset(TIFFClientOpenExt(
        "TIFF", "rm", this, read, [](thandle_t, void *, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<Tiff *>(self)->bytes_.size(); }, nullptr,
        nullptr, options.get()));
    if (!file_)
      fail();
  }
  Tiff(const Tiff &) = delete;
  Tiff &operator=(const Tiff &) = delete;

  TIFF *get() const { return file_.get(); }

  template <typename T>
  T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  [[noreturn]] void fail() const {
    throw Damage("the TIFF image cannot be read: {}", error_.data());
  }

private:
  static tmsize_t read(thandle_t handle, void *target, tmsize_t count) {
    auto &self = *static_cast<Tiff *>(handle);
    const size_t got = self.bytes_.copy(static_cast<char *>(target), count,
                                        std::min(self.offset_, self.bytes_.size()));
    self.offset_ += got;
    return static_cast<tmsize_t>(got);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    auto &self = *static_cast<Tiff *>(handle);
    const size_t start = from == SEEK_SET   ? 0
                         : from == SEEK_CUR ? self.offset_
                                            : self.bytes_.size();
    return self.offset_ = start + offset;
  }

  [[gnu::format(printf, 4, 0)]] static int noteError(TIFF * /*file*/, void *handle,
                                                     const char * /*module*/, const char *format,
                                                     va_list arguments) {
    auto &error = static_cast<Tiff *>(handle)->error_;
    std::vsnprintf(error.data(), error.size(), format, arguments);
    return 1;
  }

  std::string_view bytes_;
  size_t offset_ = 0;
  std::array<char, 200> error_{};
  std::unique_ptr<TIFF, void (*)(TIFF *)> file_{nullptr, TIFFClose};
};

/// libtiff would show the first bands of a multispectral image, and take signed values as unsigned.
void requireOrdinaryPixels(const Tiff &tiff) {
  if (tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT)
    throw Damage(
        "the TIFF image holds signed or floating-point numbers; store such data as arrays");
  const auto model = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  const bool hasOne = model <= PHOTOMETRIC_MINISBLACK || model == PHOTOMETRIC_PALETTE;
  const int colours = hasOne ? 1 : model == PHOTOMETRIC_SEPARATED ? 4 : 3;
  if (const int bands = tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL); bands > colours + 1)
    throw Damage("the TIFF image has {} bands; store such data as arrays", bands);
}

/// libtiff multiplies the colours by alpha, unless it is told that they already are.
void keepColours(const Tiff &tiff) {
  uint16_t count = 0;
  const uint16_t *kinds = nullptr;
  const uint16_t multiplied = EXTRASAMPLE_ASSOCALPHA;
  if (TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1)
    TIFFSetField(tiff.get(), TIFFTAG_EXTRASAMPLES, 1, &multiplied);
}

} // namespace

ByteRaster decodeTiff(std::string_view bytes) {
  Tiff tiff(bytes);
  const Extent size = checkedSize(tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH),
                                  tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH));
  requireOrdinaryPixels(tiff);
  keepColours(tiff);
  // libtiff cannot turn an image, so it is asked for the pixels as they are stored.
  const int orientation = tiff.field<uint16_t>(TIFFTAG_ORIENTATION);
  std::vector<uint32_t> stored(int64_t{size.height} * size.width);
  if (!TIFFReadRGBAImageOriented(tiff.get(), size.width, size.height, stored.data(), orientation,
                                 /*stop=*/1))
    tiff.fail();

  // Orientations 1 to 4 start at the top left, top right, bottom right and bottom left corner.
  // So do 5 to 8, whose stored rows are the columns.
  const bool isTransposed = orientation >= ORIENTATION_LEFTTOP;
  const int corner = (orientation - 1) % 4;
  ByteRaster pixels(isTransposed ? Extent{size.width, size.height} : size, 3);
  const uint32_t *next = stored.data();
  for (int row = 0; row < size.height; ++row) {
    for (int column = 0; column < size.width; ++column, ++next) {
      const int y = isTransposed ? column : row, x = isTransposed ? row : column;
      uint8_t *rgb = pixels.at(corner >= 2 ? pixels.size.height - 1 - y : y,
                               corner == 1 || corner == 2 ? pixels.size.width - 1 - x : x);
      rgb[0] = TIFFGetR(*next);
      rgb[1] = TIFFGetG(*next);
      rgb[2] = TIFFGetB(*next);
    }
  }
  return pixels;
}

} // namespace dtc::data
