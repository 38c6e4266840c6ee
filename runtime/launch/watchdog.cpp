#include "runtime/launch/watchdog.h"

#include "runtime/launch/job.h"

#include <condition_variable>
#include <fmt/core.h>
#include <utility>

namespace dtc {

Watchdog::Watchdog(int rank, Seconds timeout)
    : thread_([=, this](const std::stop_token &stop) { patrol(stop, rank, timeout); }) {}

void Watchdog::watch(const char *what, FunctionRef<void()> call) {
  struct Leave {
    ~Leave() { what = outer; }
    std::atomic<const char *> &what;
    const char *outer;
  };
  ++calls_;
  const Leave leave{what_, what_.exchange(what)};
  call();
}

void Watchdog::patrol(const std::stop_token &stop, int rank, Seconds timeout) const {
  // A rank that is not blocked can say which one is missing, so give it the time to.
  const Seconds limit = timeout + gracePeriod(timeout) + Seconds(5);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  Stopwatch blocked;
  for (uint64_t seen = 0; !stop.stop_requested();) {
    alarm.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
    const char *what = what_;
    if (const uint64_t calls = calls_; std::exchange(seen, calls) != calls || !what)
      blocked = {};
    else if (blocked.elapsed() > limit)
      abandonJob({ExitStatus::Failed,
                  fmt::format("rank {} has been blocked in {} for over {} s (DTC_TIMEOUT); another "
                              "rank or the network has stalled",
                              rank, what, timeout.count())});
  }
}

} // namespace dtc
