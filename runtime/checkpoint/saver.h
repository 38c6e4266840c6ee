#pragma once

#include "formats/weights/safetensors.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/executor/executor.h"

#include <future>

namespace dtc {

/// Writes a run's checkpoints, each of which appears whole or not at all, and removes the old ones.
/// All ranks call `save` and `settle` together.
///
/// A rank that has the room copies its state, and a thread writes the copy while training goes on.
/// Such threads do not talk to each other: whichever finds all the files there puts the checkpoint
/// in place. So a save that has begun is completed even if the next step fails.
class Saver {
public:
  Saver(const Executor &executor, CheckpointStore store, References references, int64_t keep);

  const CheckpointStore &store() const { return store_; }
  const References &references() const { return references_; }
  /// Saves there from now on, because the folder has been given another name.
  void moveTo(CheckpointStore store);

  /// What this rank's copy would take.
  int64_t copyBytes() const { return ownBytes_; }
  /// First settles the save before. Throws a RunError rather than save a trained parameter that has
  /// diverged.
  void save(const Progress &progress, bool inBackground);
  /// Throws if this rank's writing has failed. It does not wait.
  void check();
  /// Returns when the last checkpoint is in place.
  void settle();

private:
  /// What `rank` saves of the state: nothing that a lower rank has too, and no padding.
  std::optional<Shard> savedShard(const fb::StateT &state, int rank) const;
  void streamOwnFile(int64_t step, FunctionRef<void(std::string_view)> sink) const;
  std::map<std::string, Manifest::File> gatherFiles(const Manifest::File &own) const;
  Manifest describe(const Progress &progress, std::map<std::string, Manifest::File> files) const;
  void writeInBackground(const Progress &progress);
  void writeNow(const Progress &progress);
  void putInPlace(const Progress &progress) const;

  const Executor &executor_;
  CheckpointStore store_;
  References references_;
  int64_t keep_;
  std::vector<const fb::StateT *> ownState_;
  std::string ownHeader_;
  /// 0 if this rank has no file to write.
  int64_t ownBytes_ = 0;
  std::optional<Progress> unsettled_;
  /// Last, since its destructor waits for the thread.
  std::future<void> writing_;
};

} // namespace dtc
