#include "runtime/run/run_folder.h"

#include "runtime/checkpoint/manifest.h"
#include "runtime/data/names.h"
#include "runtime/launch/job.h"
#include "support/outputs.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <random>

namespace dtc {
namespace {

namespace fs = std::filesystem;

/// In `save.dir`: the path of the run that saves there. A copy of a run's folder has the run's id,
/// so only this tells the two apart.
constexpr const char *kOwnerFile = ".owner";

bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool hasContents(const fs::path &file) {
  std::error_code absent;
  return fs::file_size(file, absent) > 0 && !absent;
}

bool areSame(const fs::path &one, const fs::path &other) {
  std::error_code absent;
  return fs::equivalent(one, other, absent);
}

/// The id of the run that saved a checkpoint. Empty if it has none, or is too damaged to say.
std::string runOf(const std::string &checkpoint) {
  try {
    return Manifest::read(checkpoint).progress.run;
  } catch (const InputError &) {
    return "";
  }
}

/// The folder of another run that still saves in `store`, or nothing.
std::string otherOwnerOf(const CheckpointStore &store, const std::string &run) {
  std::string owner;
  std::getline(std::ifstream(fs::path(store.folder()) / kOwnerFile), owner);
  const bool stillSaves =
      !owner.empty() && areSame(CheckpointStore::ofRun(owner).folder(), store.folder());
  return stillSaves && !areSame(owner, run) ? owner : "";
}

} // namespace

RunFolder::RunFolder(const std::string &path, bool resume)
    : path_(path), claim_(path), heldRun_(holdsRun(path)) {
  for (const char *name : {kMetrics, kSummary, kProfile})
    requireFree(name);
  if (!resume && (hasContents(metricsPath()) || !CheckpointStore::ofRun(path).steps().empty()))
    throw InputError("{}: the folder holds an earlier run; continue it with --resume, or choose "
                     "another --out",
                     path);
  // In release 0.1, only the summary of a run that has taken steps shows that it has saved.
  if (resume)
    record_ = RunRecord::read(path).value_or(
        RunRecord{.hasSaved = isPresent(summaryPath()) && hasContents(metricsPath())});
}

bool RunFolder::holdsRun(const std::string &folder) {
  return isPresent(fs::path(folder) / RunRecord::kFile) || isPresent(fs::path(folder) / kRecipe) ||
         !CheckpointStore::ofRun(folder).steps().empty();
}

void RunFolder::requireFree(const std::string &name) const {
  if (!heldRun_ && hasContents(pathOf(name)))
    throw InputError("{}: no run of dtc wrote this file, and the run would replace it; move it "
                     "away, or choose another --out",
                     pathOf(name));
}

CheckpointStore RunFolder::storeOf(const std::string &run, const std::string &elsewhere) {
  CheckpointStore own = CheckpointStore::ofRun(run);
  return elsewhere.empty() || areSame(elsewhere, own.folder()) ? own : CheckpointStore(elsewhere);
}

void RunFolder::claimCheckpoints(const std::string &elsewhere) {
  const CheckpointStore own = CheckpointStore::ofRun(path_), store = storeOf(path_, elsewhere);
  if (store.folder() != own.folder() && !own.steps().empty())
    throw InputError("{}: the run's checkpoints are here, but save.dir is {}; move them there, or "
                     "set save.dir as before",
                     fs::canonical(own.folder()).string(), elsewhere);
  std::error_code ignored;
  elsewhere_ = elsewhere;
  if (elsewhere.empty() && fs::is_symlink(own.folder(), ignored))
    elsewhere_ = fs::path(path_) / fs::read_symlink(own.folder());
  if (!elsewhere_.empty() && !areSame(elsewhere_, path_))
    elsewhereClaim_.emplace(elsewhere_);

  const std::vector<int64_t> steps = store.steps();
  if (steps.empty() && record_.hasSaved)
    throw InputError("{}: the run has saved checkpoints, but they are gone; restore or mount them, "
                     "or say with save.dir where they are. To start over, choose another --out",
                     elsewhere_.empty() ? store.folder() : elsewhere_);
  if (!steps.empty())
    requireOwnCheckpoints(store, steps);
}

void RunFolder::requireOwnCheckpoints(const CheckpointStore &store,
                                      const std::vector<int64_t> &steps) {
  auto refusal = [&](int64_t step, const std::string &whose) {
    return InputError("{0}: this checkpoint belongs to {1}; {2}. --from {0} starts from its state",
                      store.pathOf(step), whose,
                      elsewhere_.empty() ? "move it away" : "give each run a save.dir of its own");
  };
  if (const std::string owner = otherOwnerOf(store, path_); !owner.empty())
    throw refusal(steps.back(), "the run in " + owner);
  // Without a record, the checkpoints that the folder itself leads to say which run it is.
  const bool isLinked = store.folder() == CheckpointStore::ofRun(path_).folder();
  for (const int64_t step : steps) {
    const std::string run = runOf(store.pathOf(step));
    if (record_.id.empty() && isLinked)
      record_.id = run;
    if (run.empty() ? !isLinked && !record_.hasSaved : run != record_.id)
      throw refusal(step, "another run");
  }
}

void RunFolder::begin() {
  claim_.keep();
  if (record_.id.empty()) {
    std::random_device random;
    record_.id = fmt::format("{:08x}{:08x}", random(), random());
  }
  record_.write(path_);

  const CheckpointStore own = CheckpointStore::ofRun(path_);
  std::error_code error;
  if (elsewhere_.empty()) {
    fs::create_directory(own.folder(), error);
  } else if (!areSame(elsewhere_, own.folder())) {
    fs::remove(own.folder(), error);
    fs::create_directory_symlink(elsewhere_, own.folder(), error);
  }
  if (error)
    throw InputError("{}: cannot {}: {}", own.folder(),
                     elsewhere_.empty() ? "create the folder" : "link to save.dir",
                     error.message());
  if (elsewhereClaim_) {
    elsewhereClaim_->keep();
    writeFileAtomically(fs::path(elsewhere_) / kOwnerFile, fs::canonical(path_).string() + "\n");
  }
  own.removeUnfinished();
}

void RunFolder::follow() {
  const std::optional<std::string> found = claim_.find();
  if (!found)
    throw LastingError("{}: the run's folder has been removed while the run was using it", path_);
  path_ = *found;
  if (elsewhereClaim_ &&
      !areSame(elsewhereClaim_->find().value_or(""), CheckpointStore::ofRun(path_).folder()))
    throw LastingError("{}: save.dir has been moved or removed while the run was using it",
                       elsewhere_);
}

void RunFolder::requireNotOwned(const std::string &output, const std::string &out) {
  std::error_code ignored;
  const fs::path file = fs::weakly_canonical(fs::absolute(output, ignored), ignored);
  const fs::path folder = file.parent_path();
  const std::string name = file.filename();
  if (isCheckpointFile(name) && isPresent(file) && isPresent(Manifest::pathIn(folder)))
    throw wouldBeLost(output, "a part of the checkpoint");
  constexpr std::array kOwn = {
      RunRecord::kFile,         kRecipe, kMetrics, kSummary, kProfile, data::Names::kVocabularyFile,
      data::Names::kClassesFile};
  const bool isOut =
      !out.empty() && fs::weakly_canonical(fs::absolute(out, ignored) / name, ignored) == file;
  if ((std::ranges::count(kOwn, name) > 0 && (isOut || (isPresent(file) && holdsRun(folder)))) ||
      (isOut && file == planPathIn(folder)))
    throw wouldBeLost(output, "a part of the run");
}

std::string RunFolder::planPathIn(const std::string &run) { return fs::path(run) / "plan.dtc"; }

std::string RunFolder::pathOf(const std::string &name) const { return fs::path(path_) / name; }

} // namespace dtc
