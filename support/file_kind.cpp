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
constexpr std::array<Signature, 12> kSignatures = {{
    {0, "PK\x03\x04", kArchiveKind},
    {0, "7z\xBC\xAF\x27\x1C", kArchiveKind},
    {257, "ustar\0"sv, kArchiveKind},
    {257, "ustar  \0"sv, kArchiveKind},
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
