// Decoding image files that lie in memory. Everything here throws Damage.
#pragma once

#include "runtime/data/image/resize.h"

#include <memory>

namespace dtc::data {

/// For messages.
inline constexpr std::string_view kImageTypes = "JPEG, PNG, WebP, BMP, GIF or TIFF";

/// The size that a header states, if an image may have it.
Extent checkedSize(int64_t height, int64_t width);

struct ImageType {
  std::string_view name;
  /// Where its files have the mark.
  size_t offset;
  std::string_view mark;
  /// Null for JPEG, which is decoded in parts.
  ByteRaster (*decode)(std::string_view bytes);
};

/// What a file's first bytes show it to be.
const ImageType &imageTypeOf(std::string_view bytes);

/// Each gives the first frame or page in grey or RGB. Alpha is dropped, and 16 bits become 8.
ByteRaster decodePng(std::string_view bytes);
ByteRaster decodeWebp(std::string_view bytes);
ByteRaster decodeBmp(std::string_view bytes);
ByteRaster decodeGif(std::string_view bytes);
ByteRaster decodeTiff(std::string_view bytes);

/// A JPEG file whose header has been read, so that only a part need be decoded.
class Jpeg {
public:
  explicit Jpeg(std::string bytes);
  Jpeg(Jpeg &&other) noexcept;
  Jpeg &operator=(Jpeg &&other) noexcept;
  ~Jpeg();

  Extent size() const;

  struct Part {
    /// Grey or RGB.
    ByteRaster pixels;
    /// Where in them the box lies.
    Window window;
  };
  /// Decodes a box inside the image and a margin, shrunk by a `reduction` of 1, 2, 4 or 8.
  Part decode(const Box &box, int reduction) &&;

private:
  struct Decoder;
  std::unique_ptr<Decoder> decoder_;
};

} // namespace dtc::data
