// Runs a model over a data set without training it: `dtc evaluate` and `dtc predict`.
#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/launch/job.h"
#include "runtime/run/run_options.h"

namespace dtc {

/// Does `options.evaluate` or `options.predict` as one of the plan's ranks.
ExitStatus infer(const fb::PlanT &plan, const RunOptions &options, const Rank &rank);

} // namespace dtc
