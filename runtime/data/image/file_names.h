// Which files are images. Their contents, and not their names, say how they are decoded.
#pragma once

#include "runtime/data/io/paths.h"

namespace dtc::data {

inline bool isNamedAsImage(std::string_view path) {
  return hasAnyExtension(
      path, {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"});
}

/// Images that there is no decoder for. To pass over them would change the data.
inline bool isNamedAsUnreadImage(std::string_view path) {
  return hasAnyExtension(path, {".avif", ".heic", ".heif", ".jxl", ".jp2", ".pbm", ".pgm", ".ppm",
                                ".pnm", ".tga", ".exr", ".dcm"});
}

} // namespace dtc::data
