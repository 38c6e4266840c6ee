#include "formats/recipe/setting.h"

#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <toml++/toml.h>
#include <tuple>

namespace dtc {
namespace {

constexpr int kMaxDepth = 32;
/// toml++ recurses once for each part of a dotted key, without a limit of its own.
constexpr ptrdiff_t kMaxDots = 20000;

std::string placeIn(const std::string &file, const toml::source_region &region) {
  if (file == kCommandLine)
    return file;
  return fmt::format("{}:{}:{}", file, region.begin.line, region.begin.column);
}

Setting convert(const toml::node &node, const std::string &file, std::string origin, int depth) {
  if (depth > kMaxDepth)
    throw InputError("{}: values are nested more than {} deep", origin, kMaxDepth);
  if (const toml::table *table = node.as_table()) {
    Setting::Table entries;
    for (const auto &[key, child] : *table)
      entries.emplace(key.str(), convert(child, file, placeIn(file, key.source()), depth + 1));
    return {std::move(entries), std::move(origin)};
  }
  if (const toml::array *array = node.as_array()) {
    Setting::List items;
    for (const toml::node &child : *array)
      items.push_back(convert(child, file, placeIn(file, child.source()), depth + 1));
    return {std::move(items), std::move(origin)};
  }
  if (const auto *value = node.as_boolean())
    return {value->get(), std::move(origin)};
  if (const auto *value = node.as_integer())
    return {value->get(), std::move(origin)};
  if (const auto *value = node.as_floating_point())
    return {value->get(), std::move(origin)};
  if (const auto *value = node.as_string())
    return {value->get(), std::move(origin)};
  throw InputError("{}: no key takes a date or a time; put a string in quotes", origin);
}

std::optional<size_t> parseIndex(std::string_view text) {
  size_t index = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  if (error != std::errc() || end != text.data() + text.size())
    return std::nullopt;
  return index;
}

std::vector<std::string_view> partsOf(std::string_view key) {
  std::vector<std::string_view> parts;
  for (size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
    parts.push_back(key.substr(0, dot));
    key.remove_prefix(dot + 1);
  }
  parts.push_back(key);
  return parts;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string quote(std::string_view text) {
  std::string result = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\')
      result += {'\\', c};
    else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f)
      result += fmt::format("\\u{:04x}", static_cast<int>(c));
    else
      result += c;
  }
  return result + '"';
}

std::string printKey(const std::string &key) {
  bool bare = !key.empty() && std::ranges::all_of(key, [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '-';
  });
  return bare ? key : quote(key);
}

Setting parseOverrideValue(std::string_view key, std::string_view text) {
  const std::string origin(kCommandLine);
  // A variable of the shell that is not set gives this.
  if (text.empty())
    throw InputError("{0}: {1}: the value is missing; for an empty one, write '{1}=\"\"'", origin,
                     key);
  // As strings, these words of Python and JSON would all count as true.
  for (const bool flag : {false, true})
    if (text == (flag ? "True" : "False") || text == (flag ? "TRUE" : "FALSE"))
      return {flag, origin};
  if (text == "None" || text == "null")
    throw InputError("{0}: {1}: a recipe has no value {2}; leave the key out, or write "
                     "'{1}=\"{2}\"' for the string",
                     origin, key, text);
  try {
    Setting document = parseToml(fmt::format("value = {}", text), origin);
    if (document.as<Setting::Table>()->size() == 1)
      return *document.find("value");
  } catch (const InputError &) {
    if (text.find_first_of("[{\"'") == 0)
      throw InputError("{}: {}: {} is not a TOML value; strings inside a list or a table need "
                       "quotes that the shell leaves in place, as in '{}=[\"a\", \"b\"]'",
                       origin, key, text, key);
  }
  if (!isUtf8(text))
    throw InputError("{}: {}: {} is not UTF-8, as all of a recipe must be", origin, key, text);
  return {std::string(text), origin};
}

void collectLeaves(const Setting &setting, const std::string &key,
                   std::map<std::string, const Setting *> &leaves) {
  std::string prefix = key.empty() ? "" : key + ".";
  const auto *list = setting.as<Setting::List>();
  if (const auto *table = setting.as<Setting::Table>()) {
    for (const auto &[name, child] : *table)
      collectLeaves(child, prefix + name, leaves);
  } else if (list && !list->empty()) {
    for (size_t i = 0; i < list->size(); ++i)
      collectLeaves((*list)[i], prefix + std::to_string(i), leaves);
  } else {
    leaves[key] = &setting;
  }
}

bool sameLeaf(const Setting &a, const Setting &b) {
  if (a.value.index() == b.value.index())
    return a.str() == b.str();
  return a.number() && a.number() == b.number();
}

} // namespace

bool isUtf8(std::string_view text) {
  try {
    std::ignore = toml::parse("text = " + quote(text));
    return true;
  } catch (const toml::parse_error &) {
    return false;
  }
}

std::optional<double> Setting::number() const {
  if (const auto *integer = as<int64_t>())
    return static_cast<double>(*integer);
  if (const auto *real = as<double>())
    return *real;
  return std::nullopt;
}

const Setting *Setting::find(std::string_view key) const {
  const Setting *current = this;
  for (std::string_view part : partsOf(key)) {
    if (const auto *table = current->as<Table>()) {
      auto entry = table->find(part);
      if (entry == table->end())
        return nullptr;
      current = &entry->second;
      continue;
    }
    const auto *list = current->as<List>();
    std::optional<size_t> index = parseIndex(part);
    if (!list || !index || *index >= list->size())
      return nullptr;
    current = &(*list)[*index];
  }
  return current;
}

std::string Setting::str() const {
  std::string items;
  if (const auto *table = as<Table>()) {
    for (const auto &[key, child] : *table)
      items += fmt::format("{} {} = {}", items.empty() ? "" : ",", printKey(key), child.str());
    return items.empty() ? "{}" : "{" + items + " }";
  }
  if (const auto *list = as<List>()) {
    for (const Setting &child : *list)
      items += (items.empty() ? "" : ", ") + child.str();
    return "[" + items + "]";
  }
  if (const auto *flag = as<bool>())
    return *flag ? "true" : "false";
  if (const auto *integer = as<int64_t>())
    return std::to_string(*integer);
  if (const auto *text = as<std::string>())
    return quote(*text);
  std::string digits = fmt::format("{}", *as<double>());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

Setting parseToml(std::string_view text, const std::string &file) {
  if (std::ranges::count(text, '.') > kMaxDots)
    throw InputError("{}: too large for a recipe: it has more than {} dots", file, kMaxDots);
  try {
    return convert(toml::parse(text), file, file, 0);
  } catch (const toml::parse_error &error) {
    throw InputError("{}: not valid TOML: {}", placeIn(file, error.source()), error.description());
  }
}

std::string printToml(const Setting &table) {
  std::string values;
  std::string sections;
  for (const auto &[key, child] : *table.as<Setting::Table>()) {
    const auto *section = child.as<Setting::Table>();
    if (!section) {
      values += fmt::format("{} = {}\n", printKey(key), child.str());
      continue;
    }
    sections += fmt::format("\n[{}]\n", printKey(key));
    for (const auto &[name, value] : *section)
      sections += fmt::format("{} = {}\n", printKey(name), value.str());
  }
  return values + sections;
}

void applyOverride(Setting &table, std::string_view assignment) {
  size_t equals = assignment.find('=');
  std::string_view key = trim(assignment.substr(0, equals));
  std::vector<std::string_view> parts = partsOf(key);
  if (equals == std::string_view::npos || parts.size() > kMaxDepth ||
      std::ranges::any_of(parts, &std::string_view::empty))
    throw InputError("{}: expected KEY=VALUE, such as optimizer.lr=1e-3, but found '{}'",
                     kCommandLine, assignment);

  Setting *current = &table;
  for (std::string_view part : parts) {
    if (auto *entries = current->as<Setting::Table>()) {
      Setting empty{.origin = std::string(kCommandLine)};
      current = &entries->try_emplace(std::string(part), std::move(empty)).first->second;
      continue;
    }
    auto *list = current->as<Setting::List>();
    std::optional<size_t> index = parseIndex(part);
    if (!list || !index || *index >= list->size())
      throw InputError("{}: {}: {} has no entry '{}'", kCommandLine, key, current->str(), part);
    current = &(*list)[*index];
  }
  *current = parseOverrideValue(key, trim(assignment.substr(equals + 1)));
}

std::vector<std::string> differingKeys(const Setting &a, const Setting &b) {
  std::map<std::string, const Setting *> left;
  std::map<std::string, const Setting *> right;
  collectLeaves(a, "", left);
  collectLeaves(b, "", right);
  std::set<std::string> keys;
  for (const auto &[key, value] : left)
    if (auto other = right.find(key); other == right.end() || !sameLeaf(*value, *other->second))
      keys.insert(key);
  for (const auto &[key, value] : right)
    if (!left.contains(key))
      keys.insert(key);
  return {keys.begin(), keys.end()};
}

} // namespace dtc
