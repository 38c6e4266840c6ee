#pragma once

#include <string_view>

namespace dtc {

/// What a file's first bytes show it to be, such as "compressed with xz" or "WebP", for a message
/// that refuses it. Empty if they show nothing, as those of a text do.
std::string_view kindOfFile(std::string_view start);

} // namespace dtc
