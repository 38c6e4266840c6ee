#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/comm/group.h"

namespace dtc {

/// Combines `count` elements from `offset` bytes into each part, from the first part to the last,
/// so that every rank and every run rounds alike. A NaN wins a maximum or minimum, integers wrap
/// around, and 16-bit floats are combined in f32.
void reduceParts(fb::DType dtype, fb::Reduction reduction, Group::Parts parts, int64_t offset,
                 int64_t count, std::byte *target);

} // namespace dtc
