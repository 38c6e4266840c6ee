// A plan on disk: a header with a format version and a checksum, then the FlatBuffer.
#pragma once

#include "runtime/plan/plan_generated.h"

#include <string>

namespace dtc {

/// Raised when older runtimes would misread a plan.
constexpr uint32_t kPlanFormatVersion = 1;

/// Replaces `path` atomically.
void writePlan(const fb::PlanT &plan, const std::string &path);

/// Throws an InputError unless the file holds an intact plan that passes validatePlan.
fb::PlanT readPlan(const std::string &path);

} // namespace dtc
