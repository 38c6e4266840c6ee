// No rank waits for another for ever. The MPI plugin uses what is inline here.
#pragma once

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>

namespace dtc {

using Seconds = std::chrono::duration<double>;

/// How long a rank waits for others: DTC_TIMEOUT seconds, or half an hour.
Seconds peerTimeout();

/// How long the ranks have to notice that one of them has failed.
inline Seconds gracePeriod(Seconds timeout) { return std::clamp(timeout, Seconds(5), Seconds(20)); }

/// Ends a wait that has outlasted the timeout.
class Stalled : public std::runtime_error {
public:
  Stalled() : std::runtime_error("the ranks stopped making progress") {}
};

/// Times a wait that polls. It leaves out the time for which the process itself was suspended, so a
/// job that a scheduler suspends as a whole does not time out when it wakes.
class Stopwatch {
public:
  Seconds elapsed() {
    const Clock::time_point now = Clock::now();
    elapsed_ += std::min<Seconds>(now - last_, Seconds(1));
    last_ = now;
    return elapsed_;
  }

  /// Between two polls: answers quickly at first, but does not hold a core for long.
  void pause() {
    using namespace std::chrono_literals;
    if (elapsed() >= 20ms)
      std::this_thread::sleep_for(100us);
    else if (elapsed_ >= 20us)
      std::this_thread::yield();
  }

private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point last_ = Clock::now();
  Seconds elapsed_{};
};

} // namespace dtc
