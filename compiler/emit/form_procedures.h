// Keeps the plan of a deep model small.
#pragma once

#include "formats/plan/plan_generated.h"

#include <set>
#include <string>

namespace dtc {

/// Turns runs of commands that differ only in their offsets, their events and their block into
/// calls of one procedure. `blocks` are the paths of the modules that repeat, such as "layers.3".
/// Inlining the new calls gives exactly the commands from before.
void formProcedures(fb::PlanT &plan, const std::set<std::string, std::less<>> &blocks);

} // namespace dtc
