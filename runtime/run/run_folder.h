#pragma once

#include "runtime/checkpoint/store.h"
#include "runtime/run/folder_claim.h"
#include "runtime/run/run_record.h"

namespace dtc {

/// The folder of a run, as its first rank holds it. Until `begin`, this only checks: if the command
/// is refused before that, the disk is as it was.
class RunFolder {
public:
  /// Throws an InputError if another run is using it, if it holds an earlier run's results and
  /// `resume` is false, or if it holds somebody else's files under the names of a run's.
  RunFolder(const std::string &path, bool resume);

  /// Where the run's checkpoints are, if the recipe's `save.dir` is `elsewhere`.
  static CheckpointStore storeOf(const std::string &run, const std::string &elsewhere);
  /// Throws an InputError unless all checkpoints there are this run's, and none are missing.
  void claimCheckpoints(const std::string &elsewhere);
  /// Throws an InputError if writing the file `name` would replace one that no run wrote.
  void requireFree(const std::string &name) const;

  /// Writes the record. With `save.dir`, the run's own `checkpoints` becomes a link to that, so
  /// that the run is all that a reader needs.
  void begin();
  /// Notices if the folder has been renamed, and throws a RunError if it has gone. Whatever is at
  /// its old path by now is not this run's to write to.
  void follow();

  const std::string &path() const { return path_; }
  RunRecord &record() { return record_; }

  /// Throws an InputError if `output` is a file that a run or a checkpoint keeps for itself, or
  /// that the run in the folder `out` is about to.
  static void requireNotOwned(const std::string &output, const std::string &out);

  /// Where `dtc train` keeps the plan.
  static std::string planPathIn(const std::string &run);
  std::string metricsPath() const { return pathOf(kMetrics); }
  std::string tensorboardPath() const { return pathOf("tensorboard"); }
  std::string recipePath() const { return pathOf(kRecipe); }
  std::string summaryPath() const { return pathOf(kSummary); }
  std::string profilePath() const { return pathOf(kProfile); }
  std::string pathOf(const std::string &name) const;

private:
  /// Not "recipe.toml", which may be the user's own.
  static constexpr const char *kRecipe = "recipe.resolved.toml";
  static constexpr const char *kMetrics = "metrics.jsonl", *kSummary = "summary.json",
                              *kProfile = "profile.json";

  static bool holdsRun(const std::string &folder);
  void requireOwnCheckpoints(const CheckpointStore &store, const std::vector<int64_t> &steps);

  std::string path_;
  FolderClaim claim_;
  bool heldRun_;
  /// Its id is empty until `begin`, unless the run has one from before.
  RunRecord record_;
  /// The folder of the checkpoints, if it is not inside the run's.
  std::string elsewhere_;
  std::optional<FolderClaim> elsewhereClaim_;
};

} // namespace dtc
