#pragma once

#include "runtime/checkpoint/store.h"
#include "support/file.h"

namespace dtc {

/// The claim of one process on the folder of a run. It ends with the process, however that ends.
class RunFolder {
public:
  /// Creates the folder if need be. Throws an InputError if another run is using it, or if it holds
  /// an earlier run's results and `resume` is false.
  RunFolder(const std::string &path, bool resume);

  /// Makes the folder for checkpoints. If `elsewhere`, the recipe's `save.dir`, is not empty, the
  /// run's own `checkpoints` becomes a link to it, so that the run is all that a reader needs.
  void prepareCheckpoints(const std::string &elsewhere);

  /// Where `dtc train` keeps the plan.
  static std::string planPathIn(const std::string &run);
  std::string metricsPath() const { return pathOf("metrics.jsonl"); }
  std::string tensorboardPath() const { return pathOf("tensorboard"); }
  /// Not "recipe.toml", which may be the user's own.
  std::string recipePath() const { return pathOf("recipe.resolved.toml"); }
  std::string summaryPath() const { return pathOf("summary.json"); }
  std::string profilePath() const { return pathOf("profile.json"); }

private:
  std::string pathOf(const char *name) const;

  std::string path_;
  bool resume_;
  Descriptor lock_;
  Descriptor elsewhereLock_;
};

} // namespace dtc
