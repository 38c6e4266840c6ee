#pragma once

#include "formats/plan/plan_generated.h"

#include <string>

namespace dtc {

/// Checks what the schema cannot: that every index names something, and every buffer, tensor and
/// matrix lies inside the arena, in every call and iteration. The runtime relies on this and checks
/// none of it again. Throws an InputError that starts with `path`.
void validatePlan(const fb::PlanT &plan, const std::string &path);

} // namespace dtc
