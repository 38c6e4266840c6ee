#include "support/file_kind.h"

#include <array>

namespace dtc {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

// Each is long or odd enough that no text begins so.
constexpr std::array<Signature, 16> kSignatures = {{
    {0, "\xFD\x37zXZ\0"sv, "compressed with xz"},
    {4, "1AY&SY", "compressed with bzip2"},
    {0, "\x28\xB5\x2F\xFD", "compressed with zstd"},
    {0, "\x04\x22\x4D\x18", "compressed with lz4"},
    {0, "PK\x03\x04", "a zip archive"},
    {0, "7z\xBC\xAF\x27\x1C", "a 7z archive"},
    {257, "ustar\0"sv, "a tar archive"},
    {257, "ustar  \0"sv, "a tar archive"},
    {0, "PAR1\x15", "a Parquet file"},
    {0, "ARROW1\0"sv, "an Arrow file"},
    {8, "WEBPVP8", "WebP"},
    {4, "ftypavif", "AVIF"},
    {4, "ftypheic", "HEIC"},
    {0, "GIF89a", "GIF"},
    {0, "II*\0"sv, "TIFF"},
    {0, "MM\0*"sv, "TIFF"},
}};

} // namespace

std::string_view kindOfFile(std::string_view start) {
  for (const auto &[offset, bytes, kind] : kSignatures)
    if (start.size() > offset && start.substr(offset).starts_with(bytes))
      return kind;
  return {};
}

} // namespace dtc
