// The runtime reads plans of only the current format. One of an earlier format stands for the
// recipe inside it, and is compiled again whenever it is opened. Its file is never changed.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/recipe/recipe.h"
#include "runtime/comm/group.h"
#include "runtime/run/run_options.h"

namespace dtc {

/// How many ranks run the plan in the file, of whatever format. It compiles nothing.
int ranksOfPlan(const std::string &path);

struct OpenedPlan {
  fb::PlanT plan;
  /// For the user, if the plan was compiled again.
  std::optional<std::string> warning;
};

/// Reads `options.plan`. If that has an earlier format, the first rank has the installed compiler
/// compile it again, and gives the result to the others. All ranks call this, and fail together.
OpenedPlan openPlan(const RunOptions &options, Group &ranks);

/// The warning for a plan that has been compiled again.
std::string describeMigration(const std::string &path);

/// For a recipe out of a plan or a checkpoint: throws an InputError if a file of its code is gone.
/// The message says to give the new path to this command, or else to `dtc compile` with the `plan`.
void requireSourceFiles(const Recipe &recipe, const std::optional<std::string> &plan = {});

/// If the file holds a plan of an earlier format, which is about to be replaced, copies it to a
/// free name beside it and returns that.
std::optional<std::string> keepOlderPlan(const std::string &path);

} // namespace dtc
