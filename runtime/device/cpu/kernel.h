#pragma once

#include "runtime/device/cpu/thread_pool.h"
#include "runtime/plan/plan_generated.h"

namespace dtc::cpu {

/// One of a plan's kernels, ready to run.
class Kernel {
public:
  virtual ~Kernel() = default;

  /// Does all calls of the launch. The results depend at most on the number of the pool's threads.
  virtual void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) = 0;

protected:
  /// More than one task for each thread lets a fast thread help a slow one.
  static constexpr int64_t kTasksPerThread = 4;
};

} // namespace dtc::cpu
