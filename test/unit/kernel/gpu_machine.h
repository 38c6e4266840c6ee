#pragma once

#include "formats/plan/plan_generated.h"

#include <span>

namespace dtc::test {

/// Runs single launches through the runtime, on whichever driver it finds: the simulator's, unless
/// LD_LIBRARY_PATH names another. If DTC_TEST_PTXAS names NVIDIA's assembler, that must take the
/// plan's code too.
class GpuMachine {
public:
  struct Call {
    /// In host memory.
    std::vector<std::span<char>> buffers;
    int64_t extent = 0;
  };

  explicit GpuMachine(const fb::PlanT &plan);
  ~GpuMachine();

  /// Each buffer is an allocation of its own there, so that a stray access is a fault.
  void launch(int kernel, std::span<const Call> calls);

private:
  struct Parts;
  std::unique_ptr<Parts> parts;
};

} // namespace dtc::test
