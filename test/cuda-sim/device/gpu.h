// The one device of a process, which the stand-ins for all the libraries share.
#pragma once

#include "test/cuda-sim/device/errors.h"
#include "test/cuda-sim/device/memory.h"
#include "test/cuda-sim/device/scheduler.h"
#include "test/cuda-sim/device/settings.h"

#include <cuda.h>

#include <chrono>
#include <mutex>

namespace cudasim {

struct Statistics {
  uint64_t peakDeviceBytes = 0, peakPinnedBytes = 0;
  /// What the variables of modules hold now. It does not count towards the peak.
  uint64_t moduleBytes = 0;
  /// Blocking calls, copies of pageable memory, and events that were polled until they were done.
  uint64_t hostSynchronisations = 0;
  /// Those with no kernel or graph launched behind what they wait for, so that a GPU would idle.
  uint64_t drains = 0;
  uint64_t kernelLaunches = 0, graphLaunches = 0;

  uint64_t launches() const { return kernelLaunches + graphLaunches; }
};

/// Work runs as late as it can: when the host waits for it, or polls.
class Gpu {
public:
  /// Refuses unless this thread's context is current and has met no fault.
  void checkContext() const;
  void checkNoFault() const;

  /// Runs work until `done` holds, or until none has ended for `patience`. Lets other threads in
  /// while it waits for other processes.
  bool runUntil(const std::function<bool()> &done, std::chrono::microseconds patience);
  /// For calls that block. The task may be null.
  void waitFor(const TaskRef &task);
  void waitForAll();
  /// From now on, work also runs while the host is away, as other processes may be waiting for it.
  void keepRunningUnattended();

  /// For work to reach memory. They throw Fault if that is out of bounds, or races with other work.
  const std::byte *read(Range range, std::string_view user) { return use(range, false, user); }
  std::byte *write(Range range, std::string_view user) { return use(range, true, user); }
  std::byte *use(Range range, bool writes, std::string_view user);

  /// Adds to the trace of calls, which leaves out a name's "_v2".
  void trace(std::string_view call, std::string_view detail);
  void writeReport() const;

  std::mutex mutex;
  Settings settings = Settings::fromEnvironment();
  Memory memory;
  Scheduler scheduler{settings.seed};
  Statistics statistics;
  /// How far the clock of events is ahead of the host's. Work that pretends to be slow adds to it.
  std::chrono::seconds pretendedTime{};

  bool initialised = false;
  /// The machine's number for the device whose primary context is in use.
  int device = -1;
  int contextReferences = 0;
  CUresult stickyError = CUDA_SUCCESS;
  std::string stickyCause;

private:
  void waitUntil(const std::function<bool()> &done);
  bool runOne();
  void crash(const Fault &fault);

  uint64_t calls = 0;
  bool runsUnattended = false;
  std::FILE *traceFile = nullptr;
};

Gpu &gpu();
/// The calling thread's.
CUcontext &currentContext();

/// Runs the body of an entry point. A library reports the driver's errors as `driverFailure`.
template <typename Status, typename Body>
Status enter(const char *name, Status driverFailure, Body body, std::string_view detail = {}) {
  std::scoped_lock lock(gpu().mutex);
  gpu().trace(name, detail);
  try {
    try {
      body();
      return Status{};
    } catch (const Refusal<Status> &refusal) {
      complain(name, refusal.cause);
      return refusal.status;
    }
  } catch (const Refusal<CUresult> &refusal) {
    complain(name, refusal.cause);
    return driverFailure;
  }
}

} // namespace cudasim
