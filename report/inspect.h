// What a plan will cost, without running it.
#pragma once

#include "formats/plan/plan_generated.h"
#include "report/cost/hardware.h"

#include <string>

namespace dtc {

/// A report for people. It ends with a newline, as does the next.
std::string inspectAsText(const fb::PlanT &plan, const HardwareNames &assumed = {});
/// One JSON object; docs/running.md lists its keys.
std::string inspectAsJson(const fb::PlanT &plan, const HardwareNames &assumed = {});

} // namespace dtc
