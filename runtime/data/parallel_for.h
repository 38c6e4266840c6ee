#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace dtc::data {

/// Calls `work` with each number below `count`, on up to `threads` threads. If calls throw, it
/// throws what the lowest number's did, as a plain loop would.
inline void parallelFor(int64_t count, int64_t threads, const std::function<void(int64_t)> &work) {
  std::atomic<int64_t> next = 0, end = count;
  std::exception_ptr error;
  std::mutex mutex;
  auto run = [&] {
    for (int64_t index = next++; index < end; index = next++) {
      try {
        work(index);
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (index < end) {
          end = index;
          error = std::current_exception();
        }
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int64_t i = 1; i < std::min(threads, count); ++i)
      helpers.emplace_back(run);
    run();
  }
  if (error)
    std::rethrow_exception(error);
}

} // namespace dtc::data
