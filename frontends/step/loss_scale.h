// Dynamic loss scaling, which keeps f16 gradients within their type's range.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/recipe/recipe.h"
#include "frontends/lang/hyperparameter.h"

namespace dtc {

/// Rewrites a finished training step. Its backward pass starts from the scaled loss, and its update
/// sees unscaled gradients. If a parameter's gradient is not finite, every state keeps its bits but
/// for the scale and its counter. Adds the outputs "loss_scale" and "skipped".
std::vector<lang::Hyperparameter> scaleLoss(const Recipe &recipe, mlir::ModuleOp module);

} // namespace dtc
