#pragma once

#include "frontends/step/optimizer_state.h"
#include "frontends/step/rules.h"
#include "frontends/step/update.h"

namespace dtc {

/// Runs the recipe's preconditioner, which replaces the gradients of the layers' parameters. `rate`
/// is that of a parameter in no group.
void precondition(const Recipe::Preconditioner &preconditioner, RuleRunner &runner,
                  OptimizerState &state, llvm::ArrayRef<Layer> layers, const lang::Value &rate,
                  llvm::MutableArrayRef<TrainedParameter> parameters);

} // namespace dtc
