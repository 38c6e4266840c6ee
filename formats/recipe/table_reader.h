#pragma once

#include "formats/recipe/recipe.h"

#include <filesystem>

namespace dtc {

/// Reads the keys of one table of a recipe into typed fields. A key that is absent leaves its field
/// as it is. The table is resolved on the way: it gains those defaults, and its paths become
/// absolute.
class TableReader {
public:
  /// `name` is the table's dotted key, empty for the whole recipe.
  TableReader(Setting &table, std::string name);

  /// The value under `key`, or null. Asking makes the key a known one.
  Setting *get(const std::string &key);
  /// The reader of the table under `key`, which is added if absent.
  TableReader table(const std::string &key);
  /// The readers of the list of tables under `key`.
  std::vector<TableReader> tables(const std::string &key);
  std::vector<std::string> keys() const;

  void read(const std::string &key, bool &field);
  void read(const std::string &key, std::string &field);
  void read(const std::string &key, int64_t &field, int64_t least, int64_t most);
  std::optional<int64_t> integer(const std::string &key, int64_t least, int64_t most);
  std::optional<double> positiveNumber(const std::string &key);
  std::optional<Interval> interval(const std::string &key);
  /// A list of strings; a single string stands for a list of one.
  std::optional<std::vector<std::string>> strings(const std::string &key);
  /// A relative path starts from `folder`, or from the current folder if it came from --set.
  std::string path(const std::string &key, const std::filesystem::path &folder);

  /// Says who reads `key`, or all of this table but for the keys of which that is said too.
  void setUse(const std::string &key, KeyUse use) { (*keyUses)[fullName(key)] = use; }
  void setUse(KeyUse use) { (*keyUses)[name] = use; }
  /// What has been said so far, of this table and those inside it.
  const KeyUses &uses() const { return *keyUses; }

  void erase(const std::string &key);
  /// The keys that nobody has asked for.
  Setting::Table rest() const;
  /// Refuses the keys that nobody has asked for.
  void finish() const;

  InputError error(const std::string &key, std::string_view cause) const;
  InputError expected(const std::string &key, std::string_view what) const;

private:
  std::string fullName(const std::string &key) const;
  template <typename T>
  void addDefault(const std::string &key, const T &value);

  Setting::Table *entries;
  std::string origin;
  std::string name;
  std::vector<std::string> known;
  std::shared_ptr<KeyUses> keyUses = std::make_shared<KeyUses>();
};

} // namespace dtc
