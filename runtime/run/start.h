// Gives a run its state: first values, its own newest checkpoint, or another run's.
#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/store.h"

namespace dtc {

struct Start {
  Progress progress;
  /// The frozen weights that the run's checkpoints will refer to.
  References references;
  /// For the user: where the state came from, unless it is first values.
  std::string note;
  std::vector<std::string> warnings;
  /// Whether the state is that of one of the run's own checkpoints.
  bool isResumed = false;
  /// The newer ones that were passed over, by step, and what is wrong with each.
  std::map<int64_t, std::string, std::greater<>> damaged;
};

/// Every rank calls these. `data` is the order of the run's data, were it to begin at step 0.
class Starter {
public:
  /// What the job reads now, and how that may differ from what a checkpoint was trained on: see
  /// Changes::requireSameSources. Only the first rank's counts.
  struct Identity {
    Fingerprints fingerprints;
    std::vector<std::string> accepted;
    Fingerprints known;
  };

  Starter(Executor &executor, const Recipe &recipe, Identity identity)
      : executor_(executor), recipe_(recipe), identity_(std::move(identity)) {}

  Start fromFirstValues(const DataOrder &data);
  /// From the newest intact checkpoint.
  Start fromOwn(const CheckpointStore &store, const DataOrder &data);
  /// `path` is a checkpoint's folder.
  Start fromOther(const std::string &path, const DataOrder &data);
  /// Sets only what evaluation reads, from the checkpoint at `path` or, if that is empty, to first
  /// values.
  Progress forEvaluation(const std::string &path);

private:
  Progress progressAt(int64_t step, const DataOrder &data) const;
  void runInit(const Progress &progress);
  /// Returns the checkpoint's references that still hold for this plan.
  References restore(Checkpoint &checkpoint, Restore what, const Progress &progress);
  void findFrozenWeights(Checkpoint &checkpoint);

  Executor &executor_;
  const Recipe &recipe_;
  Identity identity_;
};

/// The numbers that the plan's programs read at `progress`.
Scalars scalarsAt(const Progress &progress);
/// Throws an InputError if the schedule would begin only after the start.
void checkSchedule(const Recipe::Schedule &schedule, Start &start);

/// What findCheckpoint gives on the first rank, so that all agree while a live run saves.
std::string agreeOnCheckpoint(const std::string &source, Group &ranks);
/// The folder of the run that holds a checkpoint.
std::string runHolding(const std::string &checkpoint);

} // namespace dtc
