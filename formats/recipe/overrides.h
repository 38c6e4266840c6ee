// Which overrides of a run's earlier commands are still in force. Each is "KEY=VALUE".
#pragma once

#include "formats/recipe/setting.h"
#include "support/function_ref.h"

namespace dtc {

using Overrides = std::vector<std::string>;

std::string keyOf(std::string_view assignment);

/// Appends an override, and removes the earlier ones that it replaces.
void addOverride(Overrides &overrides, const std::string &assignment);

/// Those of `earlier` that stay in force, now that the recipe has gone from `before` to `now` and
/// the command gives `later`. The newest word on a key wins: after `--set optimizer.lr=0.1`, the
/// rate stays 0.1 until the user sets it again or edits it in the recipe.
Overrides standingOverrides(Overrides earlier, const Setting &before, const Setting &now,
                            const Overrides &later);

/// Calls `body`. If that refuses one of the `standing` overrides, which the user has not typed this
/// time, the error also says where it comes from.
void explainingOverrides(const Overrides &standing, FunctionRef<void()> body);

} // namespace dtc
