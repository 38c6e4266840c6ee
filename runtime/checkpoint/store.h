#pragma once

#include <cstdint>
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
  /// Of the finished checkpoints, in ascending order.
  std::vector<int64_t> steps() const;
  /// Removes all but the newest `keep`, and what an interrupted save or removal has left.
  void prune(int64_t keep) const;

private:
  std::string folder_;
};

} // namespace dtc
