// The recipe that a run follows: the plan's, with the run's own overrides.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/recipe/overrides.h"
#include "formats/recipe/recipe.h"
#include "runtime/run/metrics.h"
#include "runtime/run/run_options.h"

namespace dtc {

struct Settings {
  Recipe recipe;
  /// Those that apply on top of the plan.
  Overrides overrides;
  /// The plan's hyperparameters that the overrides change.
  std::map<std::string, double> hyperparameters;
  /// For the user, about the options.
  std::vector<std::string> warnings;

  /// Throws an InputError for an override that the compiled program cannot follow. Messages call
  /// the plan `path`.
  static Settings of(const fb::PlanT &plan, const std::string &path, const Overrides &overrides);
  /// Likewise, with the overrides of `options` and those of earlier commands that stay in force.
  static Settings of(const fb::PlanT &plan, const RunOptions &options);

  /// Those of the plan with their values for this run, by key.
  Metrics allHyperparameters(const fb::PlanT &plan) const;
};

/// Whether the compiled program is right for this value too.
bool satisfiesGuards(const fb::HyperparameterT &hyperparameter, double value);

/// The overrides of a run's earlier commands that stay in force.
struct StandingOverrides {
  Overrides overrides;
  std::vector<std::string> warnings;

  /// None unless the command resumes a run. It gives the recipe `now`, which is as its file states
  /// it, or else the resolved recipe of a plan.
  static StandingOverrides of(const RunOptions &options, const Setting &now, bool isOfPlan);
};

} // namespace dtc
