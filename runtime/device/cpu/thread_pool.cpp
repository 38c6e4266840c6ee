#include "runtime/device/cpu/thread_pool.h"

#include "support/error.h"

#include <pmmintrin.h>
#include <system_error>

namespace dtc::cpu {
namespace {

thread_local int threadNumber = 0;

/// Denormals are many times slower than other numbers, and gradients decay into them.
class FlushToZero {
public:
  FlushToZero() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushToZero(const FlushToZero &) = delete;
  FlushToZero &operator=(const FlushToZero &) = delete;
  ~FlushToZero() { _mm_setcsr(saved_); }

private:
  unsigned saved_ = _mm_getcsr();
};

/// Returns whether `done()` came true in time.
template <typename Predicate>
bool spinUntil(std::chrono::microseconds patience, const Predicate &done) {
  constexpr int kPollsPerClockRead = 64;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  do {
    for (int i = 0; i < kPollsPerClockRead; ++i) {
      if (done())
        return true;
      _mm_pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

} // namespace

ThreadPool::ThreadPool(int threads, bool dedicated) : shares_(threads), spin_(dedicated ? 500 : 0) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error &error) {
    stop();
    throw RunError("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  workers_.clear();
}

void ThreadPool::run(int count, FunctionRef<void(int)> task) {
  const FlushToZero mode;
  if (count <= 1 || workers_.empty()) {
    for (int i = 0; i < count; ++i)
      task(i);
    return;
  }
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  const uint64_t shares = shares_.size();
  auto boundary = [&](uint64_t share) { return (share * count + shares - 1) / shares; };
  for (uint64_t share = 0; share < shares; ++share)
    shares_[share].range.store(boundary(share + 1) << 32 | boundary(share),
                               std::memory_order_release);
  ++round_;
  if (sleepers_ > 0)
    round_.notify_all();

  drain(0);
  auto finished = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  if (!spinUntil(spin_, finished))
    while (!finished())
      std::this_thread::yield();
}

int ThreadPool::currentThread() { return threadNumber; }

void ThreadPool::drain(int thread) {
  for (int i = 0; i < threads(); ++i) {
    std::atomic<uint64_t> &range = shares_[(thread + i) % threads()].range;
    uint64_t seen = range.load(std::memory_order_relaxed);
    int done = 0;
    while (static_cast<uint32_t>(seen) < seen >> 32) {
      // The owner takes tasks from the front and the others from the back.
      const uint64_t rest = i == 0 ? seen + 1 : seen - (uint64_t{1} << 32);
      if (!range.compare_exchange_weak(seen, rest, std::memory_order_acquire))
        continue;
      (*task_)(static_cast<int>(i == 0 ? static_cast<uint32_t>(seen) : rest >> 32));
      ++done;
      seen = rest;
    }
    if (done > 0)
      unfinished_.fetch_sub(done, std::memory_order_release);
  }
}

void ThreadPool::serve(int thread) {
  const FlushToZero mode;
  threadNumber = thread;
  for (int seen = 0;;) {
    if (!spinUntil(spin_, [&] { return round_.load(std::memory_order_relaxed) != seen; })) {
      ++sleepers_;
      round_.wait(seen);
      --sleepers_;
    }
    seen = round_;
    if (stopping_)
      return;
    drain(thread);
  }
}

} // namespace dtc::cpu
