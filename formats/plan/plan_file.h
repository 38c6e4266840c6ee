// A plan on disk: a header with a format version and a checksum, then the FlatBuffer.
#pragma once

#include "formats/plan/plan_generated.h"

#include <optional>
#include <string>

namespace dtc {

/// The contents of the plan's file.
std::string serializePlan(const fb::PlanT &plan);

/// Replaces `path` atomically.
void writePlan(const fb::PlanT &plan, const std::string &path);

/// Throws an InputError unless the file holds an intact plan that passes validatePlan.
fb::PlanT readPlan(const std::string &path);

/// The recipe inside an intact plan, even one that this runtime could not run. Nothing if the file
/// does not begin like a plan.
std::optional<std::string> readRecipeInPlan(const std::string &path);

} // namespace dtc
