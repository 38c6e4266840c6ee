// Decoding JPEG and PNG files that lie in memory. Everything here throws Damage.
#pragma once

#include "runtime/data/image/resize.h"

#include <memory>

namespace dtc::data {

/// Grey or RGB, whichever is nearer to the file. Alpha is dropped, and 16 bits become their
/// upper 8.
ByteRaster decodePng(std::string_view bytes);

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
