#pragma once

#include <functional>
#include <memory>
#include <random>
#include <vector>

namespace cudasim {

/// Something for the device to do. Until it returns true it is waiting for another process, and
/// is called again. Each launch of a graph runs a copy.
using Work = std::function<bool()>;

struct Task {
  Work work;
  /// The stream that it came from.
  uint64_t lane = 0;
  int unfinishedDependencies = 0;
  std::vector<std::shared_ptr<Task>> dependents;
  bool done = false;
};
using TaskRef = std::shared_ptr<Task>;

/// Runs tasks in an order that their dependencies allow, and that is as unkind as it can be: the
/// lanes get random priorities, so that one runs as far ahead of the others as it may.
class Scheduler {
public:
  explicit Scheduler(uint64_t seed) : random(seed) {}

  /// Both the work and any dependency may be null.
  TaskRef add(Work work, uint64_t lane, const std::vector<TaskRef> &dependencies);
  /// Runs one task to its end, unless all that are ready are waiting.
  bool runOne();
  void drawPriorities() { salt = random(); }
  bool isIdle() const { return ready.empty(); }
  void dropAll();

  std::mt19937_64 random;

private:
  std::vector<TaskRef> ready;
  uint64_t salt = 0;
};

} // namespace cudasim
