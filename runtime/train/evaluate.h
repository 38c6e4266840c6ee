#pragma once

#include "runtime/train/feed.h"
#include "runtime/train/metrics.h"

namespace dtc {

/// Runs the plan's `evaluate` program over all of the feed's data. Each example counts once,
/// whatever the batch size and the number of ranks.
Metrics evaluate(Feed &feed, const Scalars &scalars);

} // namespace dtc
