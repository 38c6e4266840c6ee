#pragma once

#include "formats/plan/plan_generated.h"

#include <cstddef>

namespace dtc {

/// Moves a plan's tensors between the devices of its ranks.
class Collectives {
public:
  virtual ~Collectives() = default;

  /// All ranks along the collective's axis make the same calls in the same order.
  virtual void run(const fb::CollectiveT &collective, std::byte *arena, fb::Stream stream) = 0;
};

} // namespace dtc
