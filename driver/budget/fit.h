// Settles the keys that a recipe with a memory budget leaves open.
#pragma once

#include "driver/strategy.h"
#include "formats/plan/plan_generated.h"
#include "support/function_ref.h"

namespace dtc::budget {

struct Fit {
  /// It has a value for each key that was open.
  Recipe recipe;
  /// For people: those values, as lines of a recipe under a comment.
  std::string report;
};

/// `sketch` compiles the recipe under a strategy, far enough to count its costs, and `isExact`
/// tells whether so many micro-batches leave the mathematics as it is. Throws an InputError that
/// names the smallest budget that works, if this one does not.
Fit fit(const Recipe &recipe, FunctionRef<fb::PlanT(const Strategy &)> sketch,
        FunctionRef<bool(int64_t microBatches)> isExact);

/// The most that a rank takes to run the plan, which is what a budget bounds.
int64_t peakBytesOf(const Recipe &recipe, const fb::PlanT &plan);

} // namespace dtc::budget
