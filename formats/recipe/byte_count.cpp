#include "formats/recipe/byte_count.h"

#include <algorithm>
#include <charconv>

namespace dtc {
namespace {

/// "16G" is left out, since people mean either unit by it.
std::optional<double> unitOf(std::string name) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  std::erase(name, ' ');
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (auto [known, bytes] : kUnits)
    if (known == name)
      return bytes;
  return std::nullopt;
}

std::optional<double> parse(const std::string &text) {
  const char *end = text.data() + text.size();
  double count = 0;
  auto [rest, error] = std::from_chars(text.data(), end, count);
  std::optional<double> unit = unitOf({rest, end});
  return error == std::errc() && unit ? std::optional(count * *unit) : std::nullopt;
}

} // namespace

std::optional<int64_t> readBytes(TableReader &table, const std::string &key) {
  const Setting *setting = table.get(key);
  if (!setting)
    return std::nullopt;
  const auto *text = setting->as<std::string>();
  const std::optional<double> bytes = text ? parse(*text) : setting->number();
  if (!bytes || !(*bytes >= 0 && *bytes < 0x1p62))
    throw table.expected(key, R"(a number of bytes, or a size such as "480MiB" or "16GB")");
  return static_cast<int64_t>(*bytes);
}

} // namespace dtc
