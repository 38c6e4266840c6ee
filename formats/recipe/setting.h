// The values of a recipe, before anything is known about what they mean.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace dtc {

/// A TOML value that remembers where it was written.
struct Setting {
  using List = std::vector<Setting>;
  using Table = std::map<std::string, Setting, std::less<>>;

  std::variant<Table, List, bool, int64_t, double, std::string> value;
  /// "file:line:column" or "--set"; for a default, the recipe's file.
  std::string origin;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&value);
  }
  template <typename T>
  T *as() {
    return std::get_if<T>(&value);
  }
  /// The value of an integer or a float.
  std::optional<double> number() const;
  /// The value under a dotted key, in which numbers index lists: "groups.1.lr". Null if absent.
  const Setting *find(std::string_view key) const;
  /// The value as one line of TOML.
  std::string str() const;
};

/// The origin of whatever came from the command line.
inline constexpr std::string_view kCommandLine = "--set";

/// Whether a TOML string can hold `text`.
bool isUtf8(std::string_view text);
/// Parses a TOML document, which messages and origins call `file`.
Setting parseToml(std::string_view text, const std::string &file);
/// A table as a TOML document.
std::string printToml(const Setting &table);
/// Applies "KEY=VALUE" to a table. VALUE is TOML, and a bare word is a string.
void applyOverride(Setting &table, std::string_view assignment);
/// The dotted keys of the numbers, strings and booleans that differ or that only one side has.
std::vector<std::string> differingKeys(const Setting &a, const Setting &b);

} // namespace dtc
