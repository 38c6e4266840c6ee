// A local search that lowers the top of a packing.
#pragma once

#include "compiler/buffers/packing.h"

namespace dtc {

/// Moves the buffers of a valid packing so that they need fewer bytes, until those are at most
/// `goal` or a fixed amount of work is done.
void lowerByLocalSearch(std::span<LiveRange> buffers, int64_t goal);

} // namespace dtc
