#include "support/text.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>
#include <initializer_list>

namespace dtc {
namespace {

std::string scaled(double value, double base, std::initializer_list<const char *> units) {
  const auto *unit = units.begin();
  for (; value >= base - 0.05 && unit + 1 != units.end(); ++unit)
    value /= base;
  return fmt::format("{:.{}f}{}", value, unit == units.begin() ? 0 : 1, *unit);
}

} // namespace

std::string formatBytes(int64_t bytes) {
  return scaled(static_cast<double>(bytes), 1024, {" B", " KiB", " MiB", " GiB", " TiB", " PiB"});
}

std::string formatCount(double count) {
  return scaled(count, 1000, {"", " k", " M", " G", " T", " P", " E"});
}

std::string formatDuration(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e15));
  if (whole < 3600)
    return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

} // namespace dtc
