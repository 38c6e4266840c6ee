// Where a GPU plan does without the fastest kernels, and what that is estimated to cost.
#pragma once

#include "formats/plan/plan_generated.h"
#include "report/cost/hardware.h"

namespace dtc {

struct SlowPathCost {
  /// Those of the training programs, the costliest first.
  static std::vector<SlowPathCost> of(const fb::PlanT &plan, const Hardware &hardware);

  /// One line with the place, the cause and the cost.
  std::string describe(double stepSeconds) const;

  std::string cause, module, source;
  /// Added to each step.
  double seconds = 0;
};

/// A line for each slow path that makes a difference to the step, on the target's usual hardware.
std::vector<std::string> warnOfSlowPaths(const fb::PlanT &plan);

} // namespace dtc
