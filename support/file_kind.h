#pragma once

#include <string_view>

namespace dtc {

inline constexpr std::string_view kArchiveKind = "an archive of files";

/// What a file's first bytes show it to be, such as "a Parquet file" or "WebP", for a message
/// that refuses it. Empty if they show nothing, as those of a text do.
std::string_view kindOfFile(std::string_view start);

} // namespace dtc
