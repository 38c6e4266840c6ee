#pragma once

#include "formats/plan/plan_generated.h"

#include <string>
#include <vector>

namespace dtc {

struct LargeBuffer {
  /// State of one role together, or the line and the module that first use a temporary.
  std::string description;
  int64_t bytes = 0;
};

/// The `count` largest things in a rank's arena, the largest first.
std::vector<LargeBuffer> largestBuffers(const fb::PlanT &plan, size_t count);

} // namespace dtc
