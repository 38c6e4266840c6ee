// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>

namespace dtc {

/// "512 B", "1.5 MiB".
std::string formatBytes(int64_t bytes);
/// "950", "124.4 M".
std::string formatCount(double count);
/// "0:07", "1:02:07".
std::string formatDuration(double seconds);

} // namespace dtc
