// Keeps a run the same run from one command to the next: its settings, its state and its folder.
#pragma once

#include "runtime/checkpoint/saver.h"
#include "runtime/data/earlier_run.h"
#include "runtime/train/run_folder.h"
#include "runtime/train/run_options.h"
#include "runtime/train/settings.h"
#include "runtime/train/start.h"

namespace dtc {

/// The overrides of a run's earlier commands that stay in force, if the command resumes one and
/// gives the recipe `now`. That is as its file states it, or else the resolved recipe of a plan.
Overrides standingOverridesOf(const RunOptions &options, const Setting &now, bool isOfPlan);

/// Every rank makes the same calls, in this order: `start`, which may refuse but changes nothing on
/// disk; `begin`; and then any of the rest. Without `options.out` nothing is kept.
class Keeper {
public:
  /// `plan` and `ranks` outlive this.
  Keeper(const fb::PlanT &plan, RunOptions options, Group &ranks);

  /// The plan's, with the overrides of this command and those that are still in force.
  const Settings &settings() const { return settings_; }
  /// Adds an override, which the next `save` makes last.
  void override(const std::string &assignment);
  data::EarlierRun earlierRun() const;

  /// What a run knows of its data.
  struct Data {
    /// Were the data to begin at step 0.
    DataOrder order;
    /// Only the first rank's count.
    Fingerprints fingerprints;
    /// The contents of the files that say which words and classes have which numbers.
    std::map<std::string, std::string> names;
  };
  /// Claims the folder and sets the executor's state: from the run's newest checkpoint, from
  /// another run's, or to first values.
  Start start(Executor &executor, Data data);
  /// Writes what the folder keeps of this command, and warns of what has changed.
  void begin(Start &start);

  /// Null but on the first rank.
  const RunFolder *folder() const { return folder_ ? &*folder_ : nullptr; }
  /// Finds the folder again, in case it has been renamed, and points the saver at it.
  void follow(Saver &saver);
  void save(Saver &saver, const Progress &progress, bool inBackground);
  /// Records it once a checkpoint is in place. It is cheap, and any rank may call it alone.
  void noteSaves();
  /// The run ends for bad data, so the next command may well find other data.
  void expectMending();

private:
  const fb::PlanT &plan_;
  RunOptions options_;
  Group &ranks_;
  Provenance provenance_;
  /// Those that apply on top of the plan.
  Overrides overrides_;
  Settings settings_;
  bool hasOwnCheckpoint_ = false;
  /// The checkpoint that --from names; empty without one, or once the run has its own.
  std::string inherited_;
  std::optional<RunFolder> folder_;
  std::map<std::string, std::string> names_;
};

} // namespace dtc
