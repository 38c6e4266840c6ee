#pragma once

#include "formats/plan/plan_generated.h"

#include <array>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace dtc::cpu {

/// The plan's streams and events. Compute is the caller, and each other stream is a thread that
/// sleeps while it has no work. A caller that has to wait for work which has not begun does it
/// itself, so what is awaited at once costs no switch of threads.
///
/// The first exception of any work ends all streams, and every wait then throws it.
class Streams {
public:
  Streams() = default;
  Streams(const Streams &) = delete;
  Streams &operator=(const Streams &) = delete;
  ~Streams();

  /// Work for Compute is done at once.
  void enqueue(fb::Stream stream, std::function<void()> work);
  void signal(int event, fb::Stream stream);
  void wait(int event, fb::Stream stream);

  /// Waits for the work that `stream` has so far, and lets the others run. The caller may then do
  /// that stream's next work itself.
  void takeOver(fb::Stream stream);
  /// Waits for all work.
  void join();
  /// Drops the work that has not begun, and waits for the rest.
  void abandon();

private:
  static constexpr size_t kStreams = static_cast<size_t>(fb::Stream::MAX) + 1;
  /// A number of jobs for each stream. That of Compute is always 0.
  using Clock = std::array<uint64_t, kStreams>;
  using Lock = std::unique_lock<std::mutex>;

  struct Job {
    Clock after;
    std::function<void()> work;
  };
  struct Lane {
    /// What its next job comes after.
    Clock clock{};
    /// Those from `next` on have not begun. The list keeps its memory from step to step.
    std::vector<Job> jobs;
    size_t next = 0;
    bool isRunning = false;
    std::condition_variable wakeUp;
    std::jthread thread;
  };

  Lane &laneOf(fb::Stream stream) { return lanes_[static_cast<size_t>(stream)]; }
  bool hasReached(const Clock &clock) const;
  bool isReady(const Lane &lane) const;
  void wakeReadyLanes();
  void runNext(size_t stream, Lock &lock);
  void serve(size_t stream);
  void await(const Clock &clock);

  std::map<int, Clock> events_;
  /// Guards the lanes' jobs and what follows.
  std::mutex mutex_;
  std::condition_variable progress_;
  Clock done_{};
  std::exception_ptr failure_;
  bool isStopping_ = false;
  std::array<Lane, kStreams> lanes_;
};

} // namespace dtc::cpu
