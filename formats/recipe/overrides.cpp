#include "formats/recipe/overrides.h"

#include "support/error.h"

#include <algorithm>
#include <array>

namespace dtc {
namespace {

/// Once the first key has another value, the second can only be an error.
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kDependents = {
    {{"train.steps", "train.epochs"},
     {"train.epochs", "train.steps"},
     {"train.precision", "train.loss_scale"},
     {"memory.recompute", "memory.recompute_level"}}};

/// Whether `key` is `outer`, or lies in that table or list.
bool isWithin(std::string_view key, std::string_view outer) {
  return key.starts_with(outer) && (key.size() == outer.size() || key[outer.size()] == '.');
}

void removeWithin(Overrides &overrides, std::string_view outer) {
  std::erase_if(overrides, [&](const std::string &each) { return isWithin(keyOf(each), outer); });
}

void removeDependents(Overrides &overrides, std::string_view changed) {
  for (const auto &[key, dependent] : kDependents)
    if (isWithin(changed, key))
      removeWithin(overrides, dependent);
}

/// Removes what any override of `key` replaces.
void removeReplaced(Overrides &overrides, std::string_view key) {
  removeWithin(overrides, key);
  if (key == "train.steps" || key == "train.epochs")
    removeDependents(overrides, key);
}

/// The value that an override gives its key, as TOML.
std::string valueOf(const std::string &assignment) {
  Setting table;
  applyOverride(table, assignment);
  return table.find(keyOf(assignment))->str();
}

} // namespace

std::string keyOf(std::string_view assignment) {
  std::string_view key = assignment.substr(0, assignment.find('='));
  key.remove_prefix(std::min(key.find_first_not_of(' '), key.size()));
  return std::string(key.substr(0, key.find_last_not_of(' ') + 1));
}

void addOverride(Overrides &overrides, const std::string &assignment) {
  removeReplaced(overrides, keyOf(assignment));
  overrides.push_back(assignment);
}

Overrides standingOverrides(Overrides earlier, const Setting &before, const Setting &now,
                            const Overrides &later) {
  for (const std::string &edited : differingKeys(before, now)) {
    std::erase_if(earlier, [&](const std::string &each) { return isWithin(edited, keyOf(each)); });
    removeDependents(earlier, edited);
  }
  for (const std::string &assignment : later) {
    const std::string key = keyOf(assignment), value = valueOf(assignment);
    const auto same = std::ranges::find(earlier, key, keyOf);
    const Setting *stated = now.find(key);
    if (same != earlier.end() ? valueOf(*same) != value : !stated || stated->str() != value)
      removeDependents(earlier, key);
    removeReplaced(earlier, key);
  }
  return earlier;
}

void explainingOverrides(const Overrides &standing, FunctionRef<void()> body) {
  try {
    body();
  } catch (const InputError &error) {
    for (const std::string &assignment : standing)
      if (const std::string key = keyOf(assignment);
          std::string_view(error.what()).starts_with(fmt::format("{}: {}", kCommandLine, key)))
        throw InputError("{}. The run has kept this override from an earlier command; --unset {} "
                         "drops it",
                         error.what(), key);
    throw;
  }
}

} // namespace dtc
