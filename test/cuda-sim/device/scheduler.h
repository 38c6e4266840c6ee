#pragma once

#include "test/cuda-sim/device/races.h"

#include <functional>
#include <map>
#include <memory>
#include <random>

namespace cudasim {

/// Something for the device to do. Until it returns true it is waiting for another process, and
/// is called again. Each launch of a graph runs a copy.
using Work = std::function<bool()>;

/// A series of tasks, each of which depends on the one before: a stream's number, and then 0, or
/// for a side branch of a graph the number of the stream from which the branch was captured.
using Lane = std::pair<uint64_t, uint64_t>;

struct Task {
  void finish();

  Work work;
  size_t lane = 0;
  Clock clock;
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
  TaskRef add(Work work, Lane lane, const std::vector<TaskRef> &dependencies);
  /// Runs one task to its end, unless all that are ready are waiting.
  bool runOne();
  void drawPriorities() { salt = random(); }
  bool isIdle() const { return ready.empty(); }
  void dropAll();

  /// The host has seen the task end, or all tasks, so those that it adds from now on come after.
  void observe(const Task &task);
  void observeAll();

  std::mt19937_64 random;
  RaceDetector races;

private:
  std::vector<TaskRef> ready;
  std::map<Lane, size_t> laneNumbers;
  Clock added, observed;
  uint64_t salt = 0;
};

} // namespace cudasim
