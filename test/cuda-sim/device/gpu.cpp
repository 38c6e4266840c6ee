#include "test/cuda-sim/device/gpu.h"

#include "test/cuda-sim/device/handles.h"

#include <csignal>
#include <thread>
#include <unistd.h>
#include <xmmintrin.h>

namespace cudasim {
namespace {

using namespace std::chrono_literals;
using HostClock = std::chrono::steady_clock;

/// Keeps the host thread's rounding and flushing modes away from the device's arithmetic.
class DefaultFloatMode {
public:
  DefaultFloatMode() { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatMode() { _mm_setcsr(saved); }

private:
  unsigned saved = _mm_getcsr();
};

std::FILE *createReportFile(const Settings &settings, std::string_view extension) {
  std::string path = fmt::format("{}/{}.{}", settings.reportFolder, getpid(), extension);
  std::FILE *file = std::fopen(path.c_str(), "we");
  if (!file) {
    complain("CUDA_SIM_REPORT", "cannot write " + path);
    std::_Exit(2);
  }
  return file;
}

} // namespace

Gpu &gpu() {
  // Never destroyed, because its thread and the program's destructors may still use it.
  static Gpu *instance = [] {
    std::atexit([] {
      std::scoped_lock lock(gpu().mutex);
      gpu().writeReport();
    });
    return new Gpu;
  }();
  return *instance;
}

CUcontext &currentContext() {
  thread_local CUcontext context = nullptr;
  return context;
}

uint64_t newHandleNumber() {
  static uint64_t last = 0x100;
  return last += 8;
}

void Gpu::checkContext() const {
  require(initialised, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  require(currentContext() != nullptr && contextReferences > 0, CUDA_ERROR_INVALID_CONTEXT,
          "this thread has no context");
  checkNoFault();
}

void Gpu::checkNoFault() const { require(stickyError == CUDA_SUCCESS, stickyError, ""); }

void Gpu::crash(const Fault &fault) {
  constexpr std::array kErrors = {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_MISALIGNED_ADDRESS,
                                  CUDA_ERROR_ILLEGAL_INSTRUCTION, CUDA_ERROR_LAUNCH_FAILED,
                                  CUDA_ERROR_LAUNCH_TIMEOUT};
  complain(fmt::format("device {}", device), fault.what());
  stickyError = kErrors[fault.kind];
  stickyCause = fault.what();
  scheduler.dropAll();
}

bool Gpu::runOne() {
  DefaultFloatMode mode;
  try {
    return scheduler.runOne();
  } catch (const Fault &fault) {
    crash(fault);
    return false;
  }
}

bool Gpu::runUntil(const std::function<bool()> &done, std::chrono::microseconds patience) {
  scheduler.drawPriorities();
  HostClock::time_point lastProgress = HostClock::now();
  for (checkNoFault(); !done(); checkNoFault()) {
    if (runOne()) {
      lastProgress = HostClock::now();
      continue;
    }
    checkNoFault();
    HostClock::duration waited = HostClock::now() - lastProgress;
    if (waited > patience)
      return false;
    ++calls;
    mutex.unlock();
    waited < 50us ? std::this_thread::yield() : std::this_thread::sleep_for(100us);
    mutex.lock();
  }
  return true;
}

void Gpu::waitUntil(const std::function<bool()> &done) {
  ++statistics.hostSynchronisations;
  ++statistics.drains;
  if (runUntil(done, std::chrono::seconds(settings.timeoutSeconds)))
    return;
  crash(Fault(Fault::Timeout, "a call has blocked for {} s; on hardware it would hang",
              settings.timeoutSeconds));
  checkNoFault();
}

void Gpu::waitFor(const TaskRef &task) {
  waitUntil([&] { return !task || task->done; });
  if (task)
    scheduler.observe(*task);
}

void Gpu::waitForAll() {
  waitUntil([&] { return scheduler.isIdle(); });
  scheduler.observeAll();
}

std::byte *Gpu::use(Range range, bool writes, std::string_view user) {
  std::byte *data = memory.at(range.address, range.bytes, user);
  if (range.bytes != 0)
    scheduler.races.use(range.address, range.bytes, writes, user);
  return data;
}

void Gpu::keepRunningUnattended() {
  if (std::exchange(runsUnattended, true))
    return;
  sigset_t all, saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  std::thread([this] {
    for (uint64_t seen = 0;;) {
      std::unique_lock lock(mutex);
      bool isAway = std::exchange(seen, calls) == calls && !scheduler.isIdle();
      if (isAway && runOne())
        continue;
      lock.unlock();
      std::this_thread::sleep_for(isAway ? 200us : 10ms);
    }
  }).detach();
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
}

void Gpu::trace(std::string_view call, std::string_view detail) {
  ++calls;
  if (settings.reportFolder.empty())
    return;
  call = call.substr(0, call.find("_v"));
  if (!traceFile)
    traceFile = createReportFile(settings, "trace");
  fmt::print(traceFile, "{}{}{}\n", call, detail.empty() ? "" : " ", detail);
  std::fflush(traceFile);
}

void Gpu::writeReport() const {
  if (settings.reportFolder.empty())
    return;
  std::FILE *file = createReportFile(settings, "json");
  fmt::print(file,
             R"({{"device": {}, "peak_device_bytes": {}, "peak_pinned_bytes": {}, )"
             R"("host_synchronisations": {}, "drains": {}, )"
             R"("kernel_launches": {}, "graph_launches": {}}})"
             "\n",
             device, statistics.peakDeviceBytes, statistics.peakPinnedBytes,
             statistics.hostSynchronisations, statistics.drains, statistics.kernelLaunches,
             statistics.graphLaunches);
  std::fclose(file);
}

} // namespace cudasim
