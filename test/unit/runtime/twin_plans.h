// One hand-written plan on both targets. The CPU's results are the measure of the GPU's.
#pragma once

#include "runtime/executor/executor.h"
#include "test/unit/runtime/plan_builder.h"

namespace dtc::test {

class TwinPlans : public PlanBuilder {
public:
  using PlanBuilder::PlanBuilder;

  /// A new tensor of state, aligned as kernels on a GPU need.
  fb::Span addBuffer(DType dtype, int64_t elements);
  /// Turns the finished plan into one for CUDA, with a workspace and a staging buffer.
  void retarget(int64_t workspaceBytes = 1 << 20);

  /// Fills all state with small integers, on which arithmetic is exact, and runs `train` three
  /// times: directly, captured and replayed. Returns the state that each run leaves.
  std::vector<std::vector<double>> run(Group &ranks) const;
};

} // namespace dtc::test
