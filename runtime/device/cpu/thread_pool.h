#pragma once

#include "support/function_ref.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace dtc::cpu {

/// Runs short parallel loops, with denormal numbers flushed to zero.
///
/// Each thread starts on its own share of the tasks, so that consecutive loops find their data in
/// the same cache, and then takes what the others have not begun. A loop therefore never waits for
/// a thread that is asleep or has lost its core.
class ThreadPool {
public:
  /// `threads` counts the caller. `dedicated` says that each has a core to itself, so that waiting
  /// by spinning costs nobody anything.
  ThreadPool(int threads, bool dedicated);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls `task`, which must not throw, once for each number in [0, count), and waits for all.
  void run(int count, FunctionRef<void(int)> task);

  /// Within a task, the number of the thread that runs it. The caller's is 0.
  static int currentThread();

private:
  static constexpr size_t kCacheLine = 64;

  /// The tasks that nobody has begun: from the low half of the word up to the high half.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> range;
  };

  void serve(int thread);
  void drain(int thread);
  void stop();

  std::vector<Share> shares_;
  std::chrono::microseconds spin_;
  /// Read only by a thread that holds an unfinished task, which keeps `run` from returning.
  const FunctionRef<void(int)> *task_ = nullptr;
  alignas(kCacheLine) std::atomic<int> unfinished_;
  /// Counts the loops.
  alignas(kCacheLine) std::atomic<int> round_;
  std::atomic<int> sleepers_;
  std::atomic<bool> stopping_;
  std::vector<std::jthread> workers_;
};

} // namespace dtc::cpu
