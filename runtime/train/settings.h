// The recipe that a run follows: the plan's, with the run's own overrides.
#pragma once

#include "frontends/recipe/recipe.h"
#include "runtime/plan/plan_generated.h"

namespace dtc {

struct Settings {
  Recipe recipe;
  /// The plan's hyperparameters that the overrides change.
  std::map<std::string, double> hyperparameters;

  /// Throws an InputError for an override that the compiled program cannot follow, and for a recipe
  /// that lacks its data or its length. Messages call the plan `path`.
  static Settings of(const fb::PlanT &plan, const std::string &path,
                     const std::vector<std::string> &overrides);
};

} // namespace dtc
