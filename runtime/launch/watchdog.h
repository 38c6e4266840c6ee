#pragma once

#include "runtime/comm/timeout.h"
#include "support/function_ref.h"

#include <atomic>
#include <thread>

namespace dtc {

/// The last resort against a library that blocks while it waits for other ranks. Such a call cannot
/// be interrupted, so if it outlasts the timeout, a thread of this object's ends the job.
class Watchdog {
public:
  Watchdog(int rank, Seconds timeout);

  /// `what` must be a literal, such as "NCCL's set-up".
  void watch(const char *what, FunctionRef<void()> call);

private:
  void patrol(const std::stop_token &stop, int rank, Seconds timeout) const;

  /// Null between calls.
  std::atomic<const char *> what_ = nullptr;
  std::atomic<uint64_t> calls_ = 0;
  std::jthread thread_;
};

} // namespace dtc
