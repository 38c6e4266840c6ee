// A plan as a web page.
#pragma once

#include "formats/plan/plan_generated.h"
#include "report/cost/hardware.h"

#include <string>

namespace dtc {

/// One file that needs no other, about the first training program.
/// `path` is the plan's, for the title and for errors.
std::string inspectAsHtml(const fb::PlanT &plan, const std::string &path,
                          const HardwareNames &assumed = {});

} // namespace dtc
