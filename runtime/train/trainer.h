// The training loop.
#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/launch/job.h"
#include "runtime/run/run_options.h"

namespace dtc {

/// Trains `plan` as one of its ranks. Returns Done, or Interrupted after a signal.
ExitStatus train(const fb::PlanT &plan, const RunOptions &options, const Rank &rank);

} // namespace dtc
