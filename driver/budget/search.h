// The search for the fastest settings that fit a memory budget. It knows nothing of what they mean.
#pragma once

#include "support/function_ref.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dtc::budget {

/// One rung of each ladder. A ladder is an open setting, whose rungs tend to trade time for memory.
using Choice = std::vector<std::size_t>;

struct Trial {
  Choice choice;
  int64_t bytes = 0;
  double seconds = 0;
};

/// The fastest trial that was found to fit, or else the smallest. Any budget of at least that many
/// bytes is met. `measure` fills in the figures of a trial, and sees no choice twice.
Trial search(const std::vector<std::size_t> &ladderLengths, int64_t budget,
             FunctionRef<void(Trial &)> measure);

} // namespace dtc::budget
