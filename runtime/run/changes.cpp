#include "runtime/run/changes.h"

#include "support/glob.h"

#include <algorithm>
#include <array>
#include <filesystem>

namespace dtc {
namespace {

/// What bears on a run's results, or on which of its checkpoints stay.
constexpr std::array kNamedKeys = {
    "model.*",    "data.*",          "optimizer.*",       "preconditioner.*",
    "schedule.*", "train.precision", "train.keep_f32*",   "train.clip_grad_norm",
    "save.keep",  "save.best.*",     "train.loss_scale.*"};
/// Of those, the keys that do not. A resumed run loads no first values.
constexpr std::array kUnnamedKeys = {"data.workers",       "data.prefetch",       "data.test",
                                     "model.weights",      "model.weight_rules*", "model.fresh*",
                                     "data.caption_tokens"};
/// The keys with which the same files give other examples.
constexpr std::array kReadingKeys = {
    "data.format",    "data.fields.*",       "data.vocabulary*",
    "data.channels",  "data.first_label",    "data.token_type",
    "data.on_damage", "data.caption_tokens", "data.sequence_length"};

bool matchesAny(std::span<const char *const> globs, const std::string &key) {
  return std::ranges::any_of(globs, [&](const char *glob) { return matchesGlob(glob, key); });
}

bool isOfNumbering(const std::string &key) {
  return key == Changes::kWords || key == Changes::kClasses;
}

bool isOfData(const std::string &key) { return key.starts_with("data."); }

std::string valueIn(const Setting &settings, const std::string &key) {
  const Setting *value = settings.find(key);
  return value ? value->str() : "unset";
}

} // namespace

Changes::Changes(const Checkpoint &checkpoint, const Recipe &recipe,
                 const Fingerprints &fingerprints)
    : checkpoint_(checkpoint), fingerprints_(fingerprints),
      before_(parseToml(checkpoint.progress().recipe, Manifest::pathIn(checkpoint.path()))),
      now_(parseToml(recipe.toToml(), "")), changedKeys_(differingKeys(before_, now_)) {}

// A part that only one side has shows no change: another plan may read more of the same data.
std::optional<std::string> Changes::differingPart(const std::string &key) const {
  const Fingerprints &saved = checkpoint_.progress().fingerprints;
  if (!saved.contains(key) || !fingerprints_.contains(key))
    return std::nullopt;
  for (const auto &[part, checksum] : fingerprints_.at(key))
    if (const auto old = saved.at(key).find(part);
        old != saved.at(key).end() && old->second != checksum)
      return part;
  return std::nullopt;
}

bool Changes::isChangedByUser(const std::string &key) const {
  return std::ranges::any_of(changedKeys_, [&](const std::string &changed) {
    return changed == key ||
           (isOfData(key) && !isOfNumbering(key) && matchesAny(kReadingKeys, changed));
  });
}

std::string Changes::placeOf(const std::string &key, const std::string &part) const {
  const Setting *setting = now_.find(key);
  const std::string path =
      setting && setting->as<std::string>() ? *setting->as<std::string>() : key;
  if (isOfData(key))
    return fmt::format("{}: field '{}'", path, part);
  return part.empty() ? path : std::filesystem::path(path).replace_filename(part).string();
}

void Changes::requireSameSources(const std::vector<std::string> &accepted,
                                 const Fingerprints &known) const {
  for (const auto &[key, parts] : fingerprints_) {
    const std::optional<std::string> part = differingPart(key);
    const std::string subject = isOfData(key) ? "data" : "model";
    if (part && !isOfNumbering(key) && !isChangedByUser(key) &&
        std::ranges::count(accepted, subject) == 0 &&
        !(known.contains(key) && known.at(key) == parts))
      throw InputError("{}: {} has changed since {} was saved; restore it, or give --accept {} to "
                       "go on with it as it is now",
                       placeOf(key, *part), key, checkpoint_.path(), subject);
  }
}

void Changes::requireSameNumbering(const std::string &key) const {
  if (const std::optional<std::string> file = differingPart(key); file && !isChangedByUser(key))
    throw InputError("{}: {}: the {} have other numbers than the weights were trained with; "
                     "restore {}the run's {}",
                     checkpoint_.path(), key, key == kWords ? "words" : "classes",
                     key == kWords ? "the file of data.vocabulary, or " : "", *file);
}

std::vector<std::string> Changes::describe() const {
  const Fingerprints &saved = checkpoint_.progress().fingerprints;
  std::vector<std::string> clauses;
  for (const std::string &key : changedKeys_) {
    const bool hasOnlyMoved =
        saved.contains(key) && fingerprints_.contains(key) && !hasOtherContents(key);
    if (matchesAny(kNamedKeys, key) && !matchesAny(kUnnamedKeys, key) && !hasOnlyMoved)
      clauses.push_back(
          fmt::format("{} was {} and is now {}", key, valueIn(before_, key), valueIn(now_, key)));
  }
  for (const auto &entry : fingerprints_)
    if (const std::string &key = entry.first; hasOtherContents(key) && !isChangedByUser(key))
      clauses.push_back(fmt::format("{} has other contents", key));
  return clauses;
}

} // namespace dtc
