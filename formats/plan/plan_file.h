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

/// Throws an InputError unless the file holds an intact plan of the current version that passes
/// validatePlan.
fb::PlanT readPlan(const std::string &path);

/// The recipe inside a plan of the current or an older version. Nothing if the file does not begin
/// like a plan. Throws an InputError if the plan is damaged or has a newer version.
std::optional<std::string> readRecipeInPlan(const std::string &path);

/// The same, but also nothing for a plan of the current version, which needs no new compilation.
std::optional<std::string> recipeOfOlderPlan(const std::string &path);

} // namespace dtc
