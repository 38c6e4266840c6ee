#include "formats/recipe/table_reader.h"

#include "support/home.h"
#include "support/nearest_name.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace dtc {
namespace {

/// Floats count too where they are whole, since people write `steps = 1e5`.
std::optional<int64_t> wholeNumber(const Setting &setting) {
  if (const auto *integer = setting.as<int64_t>())
    return *integer;
  const auto *real = setting.as<double>();
  if (real && std::abs(*real) <= 0x1p53 && *real == std::floor(*real))
    return static_cast<int64_t>(*real);
  return std::nullopt;
}

std::optional<Interval> parseInterval(std::string_view text) {
  int64_t count = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  std::string_view unit = text.substr(end - text.data());
  unit.remove_prefix(std::min(unit.find_first_not_of(' '), unit.size()));
  if (unit.ends_with('s'))
    unit.remove_suffix(1);
  if (error != std::errc() || (unit != "epoch" && unit != "step"))
    return std::nullopt;
  return Interval{count, unit == "epoch"};
}

} // namespace

TableReader::TableReader(Setting &table, std::string name)
    : entries(table.as<Setting::Table>()), origin(table.origin), name(std::move(name)) {
  if (!entries)
    throw InputError("{}: {}: expected a table, but found {}", origin, this->name, table.str());
}

Setting *TableReader::get(const std::string &key) {
  known.push_back(key);
  auto entry = entries->find(key);
  return entry == entries->end() ? nullptr : &entry->second;
}

template <typename T>
void TableReader::addDefault(const std::string &key, const T &value) {
  entries->try_emplace(key, Setting{value, origin});
}

TableReader TableReader::table(const std::string &key) {
  addDefault(key, Setting::Table{});
  TableReader inner(*get(key), fullName(key));
  inner.keyUses = keyUses;
  return inner;
}

std::vector<TableReader> TableReader::tables(const std::string &key) {
  addDefault(key, Setting::List{});
  auto *list = get(key)->as<Setting::List>();
  if (!list)
    throw expected(key, "a list of tables");
  std::vector<TableReader> readers;
  for (Setting &item : *list)
    readers.emplace_back(item, fmt::format("{}.{}", fullName(key), readers.size()));
  if (readers.empty())
    erase(key);
  return readers;
}

std::vector<std::string> TableReader::keys() const {
  std::vector<std::string> result;
  for (const auto &entry : *entries)
    result.push_back(entry.first);
  return result;
}

void TableReader::read(const std::string &key, bool &field) {
  addDefault(key, field);
  const auto *value = get(key)->as<bool>();
  if (!value)
    throw expected(key, "true or false");
  field = *value;
}

void TableReader::read(const std::string &key, std::string &field) {
  addDefault(key, field);
  const auto *value = get(key)->as<std::string>();
  if (!value)
    throw expected(key, "a string");
  field = *value;
}

void TableReader::read(const std::string &key, int64_t &field, int64_t least, int64_t most) {
  addDefault(key, field);
  field = integer(key, least, most).value_or(field);
}

std::optional<int64_t> TableReader::integer(const std::string &key, int64_t least, int64_t most) {
  const Setting *setting = get(key);
  if (!setting)
    return std::nullopt;
  std::optional<int64_t> value = wholeNumber(*setting);
  if (!value || *value < least || *value > most)
    throw expected(key, fmt::format("a whole number from {} to {}", least, most));
  return value;
}

std::optional<double> TableReader::positiveNumber(const std::string &key) {
  const Setting *setting = get(key);
  if (!setting)
    return std::nullopt;
  std::optional<double> value = setting->number();
  if (!value || !std::isfinite(*value) || *value <= 0)
    throw expected(key, "a number above 0");
  return value;
}

std::optional<Interval> TableReader::interval(const std::string &key) {
  const Setting *setting = get(key);
  if (!setting)
    return std::nullopt;
  std::optional<Interval> value;
  if (const auto *text = setting->as<std::string>())
    value = parseInterval(*text);
  else if (std::optional<int64_t> steps = wholeNumber(*setting))
    value = Interval{*steps};
  if (!value || value->count < 1)
    throw expected(key, "a number of steps above 0, or a string such as \"2 epochs\"");
  return value;
}

std::optional<std::vector<std::string>> TableReader::strings(const std::string &key) {
  const Setting *setting = get(key);
  if (!setting)
    return std::nullopt;
  const auto *list = setting->as<Setting::List>();
  std::vector<std::string> result;
  for (const Setting &item : list ? *list : Setting::List{*setting}) {
    const auto *text = item.as<std::string>();
    if (!text)
      throw expected(key, "a list of strings");
    result.push_back(*text);
  }
  return result;
}

std::string TableReader::path(const std::string &key, const std::filesystem::path &folder) {
  Setting *setting = get(key);
  if (!setting)
    return "";
  auto *text = setting->as<std::string>();
  if (!text || text->find('\0') != std::string::npos)
    throw expected(key, "a path");
  if (text->empty()) {
    erase(key);
    return "";
  }
  try {
    *text = expandHome(*text);
  } catch (const InputError &cause) {
    throw this->error(key, cause.what());
  }
  std::filesystem::path written =
      setting->origin == kCommandLine ? *text : (folder / *text).string();
  // Not lexically_normal, which would misplace "link/..".
  std::filesystem::path resolved;
  std::error_code error;
  for (const std::filesystem::path &part : std::filesystem::absolute(written, error)) {
    if (part == ".." && !std::filesystem::is_symlink(resolved, error) &&
        resolved.filename() != "..")
      resolved = resolved.parent_path();
    else if (part != "." && !part.empty())
      resolved /= part;
  }
  if (!isUtf8(resolved.native()))
    throw this->error(key, fmt::format("the path {} is not UTF-8, so a plan cannot hold it; rename "
                                       "the folder or the file",
                                       resolved.native()));
  return *text = resolved.string();
}

void TableReader::erase(const std::string &key) { entries->erase(key); }

Setting::Table TableReader::rest() const {
  Setting::Table result = *entries;
  for (const std::string &key : known)
    result.erase(key);
  return result;
}

void TableReader::finish() const {
  Setting::Table unknown = rest();
  if (unknown.empty())
    return;
  const std::string &key = unknown.begin()->first;
  throw error(key, "unknown key" + didYouMean(key, known));
}

InputError TableReader::error(const std::string &key, std::string_view cause) const {
  auto entry = entries->find(key);
  return InputError("{}: {}: {}", entry == entries->end() ? origin : entry->second.origin,
                    fullName(key), cause);
}

InputError TableReader::expected(const std::string &key, std::string_view what) const {
  auto entry = entries->find(key);
  return error(key, fmt::format("expected {}, but found {}", what,
                                entry == entries->end() ? "nothing" : entry->second.str()));
}

std::string TableReader::fullName(const std::string &key) const {
  return name.empty() ? key : name + "." + key;
}

} // namespace dtc
