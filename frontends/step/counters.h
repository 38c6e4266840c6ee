#pragma once

#include "frontends/step/optimizer_state.h"
#include "frontends/step/rules.h"

namespace dtc {

/// Keeps the counts of updates as state, so that a dropped update leaves them alone, and gives the
/// update's code the variables `step`, `moment_step` and `epoch`. For use inside RuleRunner::run.
void defineCounters(RuleRunner &runner, OptimizerState &state);

} // namespace dtc
