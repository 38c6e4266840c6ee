#include "runtime/checkpoint/store.h"

#include "runtime/checkpoint/checkpoint.h"
#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "step-";

std::string nameOfStep(int64_t step) { return fmt::format("{}{:08}", kPrefix, step); }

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

} // namespace

CheckpointStore CheckpointStore::ofRun(const std::string &run) {
  return CheckpointStore(fs::path(run) / "checkpoints");
}

std::string CheckpointStore::pathOf(int64_t step) const {
  return fs::path(folder_) / nameOfStep(step);
}

std::vector<int64_t> CheckpointStore::steps() const { return listSteps(folder_, std::identity()); }

void CheckpointStore::prune(int64_t keep) const {
  // What cannot be removed only takes up room, which is no reason to stop training.
  std::error_code ignored;
  const std::vector<int64_t> finished = steps();
  for (int64_t i = 0; i < std::ssize(finished) - keep; ++i)
    fs::rename(pathOf(finished[i]), unfinishedName(pathOf(finished[i])), ignored);
  for (int64_t step : listSteps(folder_, unfinishedName))
    fs::remove_all(unfinishedName(pathOf(step)), ignored);
}

} // namespace dtc
