// The recipe that a run follows: the plan's, with the run's own overrides.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/recipe/recipe.h"
#include "runtime/train/metrics.h"

namespace dtc {

struct Settings {
  Recipe recipe;
  /// The plan's hyperparameters that the overrides change.
  std::map<std::string, double> hyperparameters;

  /// Throws an InputError for an override that the compiled program cannot follow. Messages call
  /// the plan `path`.
  static Settings of(const fb::PlanT &plan, const std::string &path,
                     const std::vector<std::string> &overrides);

  /// Those of the plan with their values for this run, by key.
  Metrics allHyperparameters(const fb::PlanT &plan) const;
};

} // namespace dtc
