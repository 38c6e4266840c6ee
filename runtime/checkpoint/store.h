#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dtc {

/// A folder of checkpoints, each named after its step.
class CheckpointStore {
public:
  /// The folder need not exist.
  explicit CheckpointStore(std::string folder) : folder_(std::move(folder)) {}
  static CheckpointStore ofRun(const std::string &run);

  const std::string &folder() const { return folder_; }
  std::string pathOf(int64_t step) const;
  /// What a checkpoint is called while it is being written or removed.
  std::string unfinishedPathOf(int64_t step) const;
  /// Of the finished checkpoints, in ascending order.
  std::vector<int64_t> steps() const;

  /// Removes all but the newest `keep` and that of the step `best`. One in which the user has put
  /// files of their own stays too.
  void prune(int64_t keep, std::optional<int64_t> best) const;
  /// Removes what an interrupted save or removal has left. No save may be under way.
  void removeUnfinished() const;
  /// Gives a damaged checkpoint a name that the store passes over, and returns it.
  std::string setAside(int64_t step) const;

private:
  std::string folder_;
};

/// Whether a checkpoint's folder holds a file of this name, finished or not.
bool isCheckpointFile(const std::string &name);

/// The folder of the checkpoint that the user means by "RUN" (its newest), "RUN:STEP", "RUN:best"
/// or a checkpoint's own folder.
std::string findCheckpoint(const std::string &source);

} // namespace dtc
