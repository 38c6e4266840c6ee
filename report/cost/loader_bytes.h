// The memory that loading data takes on each rank.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/recipe/recipe.h"

namespace dtc {

/// The host memory that a rank's loaders take while they run `plan`: `data.prefetch` batches of
/// training and of evaluation, and what their workers need. It does not grow with the data.
int64_t loaderBytes(const Recipe::Data &data, const fb::PlanT &plan);

} // namespace dtc
