#pragma once

#include "runtime/data/image/decoders.h"

#include <optional>
#include <span>
#include <variant>

namespace dtc::data {

/// An image on its way through the transforms. A JPEG file stays encoded until its pixels are
/// needed, so that a crop and a resize spare the work on what they would discard. Any method may
/// therefore throw Damage.
class Picture {
public:
  Picture() = default;
  template <typename T>
  explicit Picture(Raster<T> raster) : state_(std::move(raster)) {}
  /// An image file, to become grey or RGB. Its contents tell its type, since names often lie.
  Picture(std::string file, int channels);

  Extent size() const;
  /// Such as "PNG". Empty unless it was read from a file of its own.
  std::string_view fileType() const { return fileType_; }
  /// Of the file that it was read from, or else of its pixels.
  uint64_t checksum();

  /// What lies outside the image becomes zero.
  void crop(const Box &box);
  void resize(Extent size, Interpolation filter);
  void flip();
  void normalize(const transform::Normalize &step);
  /// The pixels, which must not be floats.
  ByteRaster &bytes();

  /// Writes one plane for each channel, in which bytes span 0 to 1. Normalizing here, if `last` is
  /// given, saves a pass.
  void writePlanes(const transform::Normalize *last, std::span<float> planes);

private:
  struct Encoded {
    Jpeg jpeg;
    Box box;
    int channels;
  };

  /// Decodes, and calls `visit` with the raster.
  template <typename Visit>
  void withRaster(const Visit &visit);

  std::variant<ByteRaster, Raster<float>, Encoded> state_;
  std::optional<uint64_t> fileChecksum_;
  std::string_view fileType_;
};

} // namespace dtc::data
