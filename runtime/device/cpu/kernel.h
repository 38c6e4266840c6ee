#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/device/cpu/thread_pool.h"

namespace dtc::cpu {

/// One of a plan's kernels, ready to run.
class Kernel {
public:
  virtual ~Kernel() = default;

  /// Does all invocations of the launch. The results depend at most on the number of the pool's
  /// threads.
  virtual void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) = 0;

protected:
  /// More than one task for each thread lets a fast thread help a slow one.
  static constexpr int64_t kTasksPerThread = 4;

  /// Runs `tasks` tasks that take the items as they come, several at a time, since neighbours share
  /// lines of the cache. A task can so keep scratch memory of its own.
  static void shareOut(ThreadPool &pool, int64_t tasks, int64_t items,
                       FunctionRef<void(int task, int64_t item)> work) {
    const int64_t bite = std::max<int64_t>(items / (tasks * 2 * kTasksPerThread), 1);
    std::atomic<int64_t> next = 0;
    pool.run(static_cast<int>(tasks), [&](int task) {
      for (int64_t first = 0; (first = next.fetch_add(bite)) < items;)
        for (int64_t item = first; item < std::min(first + bite, items); ++item)
          work(task, item);
    });
  }
};

} // namespace dtc::cpu
