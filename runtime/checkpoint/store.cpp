#include "runtime/checkpoint/store.h"

#include "runtime/checkpoint/manifest.h"
#include "support/glob.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fmt/format.h>

namespace dtc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "step-";

std::string nameOfStep(int64_t step) { return fmt::format("{}{:08}", kPrefix, step); }

std::string unfinishedName(const std::string &path) { return path + ".partial"; }

/// The steps for which the folder has an entry `spell(nameOfStep(step))`. The user's own entries,
/// such as a copy under a longer name, are none of ours.
template <typename Spell>
std::vector<int64_t> listSteps(const std::string &folder, const Spell &spell) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    int64_t step = 0;
    if (name.starts_with(kPrefix))
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (step > 0 && name == spell(nameOfStep(step)))
      steps.push_back(step);
  }
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError("{}: cannot list the checkpoints: {}", folder, error.message());
  std::ranges::sort(steps);
  return steps;
}

bool holdsOnlyOwnFiles(const std::string &checkpoint) {
  std::error_code ignored;
  // A network file system keeps a deleted file under such a name for as long as it is open.
  return std::ranges::all_of(fs::directory_iterator(checkpoint, ignored), [](const auto &entry) {
    const std::string name = entry.path().filename();
    return isCheckpointFile(name) || name.starts_with(".nfs");
  });
}

} // namespace

bool isCheckpointFile(const std::string &name) {
  return name == "manifest.json" || matchesGlob("rank-*.safetensors", name) ||
         matchesGlob("manifest.json.*.partial", name) ||
         matchesGlob("rank-*.safetensors.*.partial", name);
}

CheckpointStore CheckpointStore::ofRun(const std::string &run) {
  return CheckpointStore(fs::path(run) / "checkpoints");
}

std::string CheckpointStore::pathOf(int64_t step) const {
  return fs::path(folder_) / nameOfStep(step);
}

std::vector<int64_t> CheckpointStore::steps() const { return listSteps(folder_, std::identity()); }

std::string CheckpointStore::unfinishedPathOf(int64_t step) const {
  return unfinishedName(pathOf(step));
}

// What cannot be removed only takes up room, which is no reason to stop training.
void CheckpointStore::prune(int64_t keep, std::optional<int64_t> best) const {
  std::error_code ignored;
  const std::vector<int64_t> finished = steps();
  for (int64_t i = 0; i < std::ssize(finished) - keep; ++i)
    if (finished[i] != best && holdsOnlyOwnFiles(pathOf(finished[i])))
      fs::rename(pathOf(finished[i]), unfinishedPathOf(finished[i]), ignored);
  removeUnfinished();
}

void CheckpointStore::removeUnfinished() const {
  std::error_code ignored;
  for (int64_t step : listSteps(folder_, unfinishedName))
    fs::remove_all(unfinishedPathOf(step), ignored);
}

std::string CheckpointStore::setAside(int64_t step) const {
  std::error_code error;
  std::string path = pathOf(step) + ".damaged";
  for (int number = 2; fs::exists(path, error); ++number)
    path = fmt::format("{}.damaged-{}", pathOf(step), number);
  if (fs::rename(pathOf(step), path, error); error)
    throw RunError("{}: cannot rename: {}", pathOf(step), error.message());
  return path;
}

std::string findCheckpoint(const std::string &source) {
  std::error_code ignored;
  if (fs::exists(Manifest::pathIn(source), ignored))
    return source;
  // A folder's own name may hold a colon.
  const size_t colon = fs::is_directory(source, ignored) ? std::string::npos : source.rfind(':');
  const std::string run = source.substr(0, colon);
  if (!fs::is_directory(run, ignored))
    throw InputError("{}: not the folder of a run; give what dtc-run had for --out", run);
  const CheckpointStore store = CheckpointStore::ofRun(run);
  const std::vector<int64_t> steps = store.steps();
  if (steps.empty())
    throw InputError("{}: the run has saved no checkpoint", store.folder());
  if (colon == std::string::npos)
    return store.pathOf(steps.back());

  const std::string choice = source.substr(colon + 1);
  int64_t step = 0;
  if (choice == "best") {
    const auto best = Manifest::read(store.pathOf(steps.back())).progress.best;
    if (!best)
      throw InputError("{}: the run has no best checkpoint; that takes save.best, and a validation",
                       source);
    step = best->step;
  } else if (const char *end = choice.data() + choice.size();
             std::from_chars(choice.data(), end, step).ptr != end) {
    step = 0;
  }
  if (!std::ranges::count(steps, step))
    throw InputError("{}: there is no checkpoint '{}'; the run has checkpoints of step {}", source,
                     choice, fmt::join(steps, ", "));
  return store.pathOf(step);
}

} // namespace dtc
