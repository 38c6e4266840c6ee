// Keeps a run the same run from one command to the next: it loads the state that the run starts
// from, and writes the run's folder and checkpoints.
#pragma once

#include "runtime/checkpoint/saver.h"
#include "runtime/data/earlier_run.h"
#include "runtime/run/run_folder.h"
#include "runtime/run/settings.h"
#include "runtime/run/start.h"

namespace dtc {

/// What a run knows of its data.
struct DataIdentity {
  /// As if the data began at step 0.
  DataOrder order;
  /// Only those of the first rank are used.
  Fingerprints fingerprints;
  /// The contents of the files that say which words and classes have which numbers.
  std::map<std::string, std::string> names;
};

/// Every rank makes the same calls, unless a comment says otherwise. A run that trains calls
/// `start`, then `begin`, and then any of the rest. Without `options.out` nothing is written.
class Checkpointer {
public:
  /// All three outlive this. The settings may gain overrides, which the next `save` records.
  Checkpointer(Executor &executor, const RunOptions &options, const Settings &settings);

  /// The run whose numbers for words and classes hold in this one.
  data::EarlierRun earlierRun() const;

  /// Claims the folder and sets the executor's state: from the run's newest checkpoint, from
  /// another run's, or to first values. It may refuse, and changes nothing on disk.
  Start start(DataIdentity data);
  /// Writes what the folder keeps of this command, and completes `start`.
  void begin(Start &start);
  /// Sets the state again as the last save had it, or as `start` did if there is none.
  Progress reload();

  /// In place of `start`: sets only what evaluation reads, from `options.from` or to first values.
  Progress startEvaluation(Fingerprints numbering);
  /// Sets the same from the run's own checkpoint of `step`.
  void loadWeights(int64_t step);

  /// Null but on the first rank.
  const RunFolder *folder() const { return folder_ ? &*folder_ : nullptr; }
  std::string pathOf(int64_t step) const { return saver_->store().pathOf(step); }
  /// Of the newest checkpoint, which may still be being written.
  std::optional<int64_t> savedStep() const { return savedStep_; }
  /// What this rank's copy of the state would take, for a save in the background.
  int64_t copyBytes() const { return saver_->copyBytes(); }

  void save(const Progress &progress, bool inBackground);
  /// Replaces the progress in the newest checkpoint, whose tensors are still those of the run.
  void amend(const Progress &progress);
  /// Throws if writing in the background has failed. It is cheap, and a rank may call it alone.
  void poll();
  /// Returns when the newest checkpoint is in place.
  void settle();
  /// Finds the folder again, in case it has been renamed.
  void follow();

  /// From now on checkpoints hold this frozen weight, and do not refer to its file.
  void stopReferringTo(const std::string &name);
  /// Records that the run ends for bad data, so that the next command may find other data.
  void expectMending();

private:
  Group &ranks() const { return executor_.ranks(); }
  Start load();
  Overrides allOverrides() const;
  void recordOverrides();
  void recordFirstSave();

  Executor &executor_;
  const RunOptions &options_;
  const Settings &settings_;
  Provenance provenance_;
  bool hasOwnCheckpoint_ = false;
  /// The checkpoint that --from names; empty without one, or if the run began with its own.
  std::string inherited_;
  DataIdentity data_;
  Starter::Identity identity_;
  std::optional<int64_t> savedStep_;
  std::optional<RunFolder> folder_;
  /// After `folder_`, whose claim must outlast the writing.
  std::optional<Saver> saver_;
};

} // namespace dtc
