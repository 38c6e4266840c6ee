// Joins the front ends to the compiler.
#pragma once

#include "frontends/recipe/recipe.h"
#include "runtime/plan/plan_generated.h"

namespace dtc {

/// Both print warnings to stderr. Unless `dumpFolder` is empty, it gets one numbered file a pass.
fb::PlanT compileRecipe(const Recipe &recipe, const std::string &dumpFolder);
std::string printRecipeStage(const Recipe &recipe, const std::string &stage,
                             const std::string &dumpFolder);

} // namespace dtc
