// Joins the front ends to the compiler.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/recipe/recipe.h"

#include <cstdio>

namespace dtc {

/// Both print warnings to stderr. Unless `dumpFolder` is empty, it gets one numbered file a pass.
/// The choices that a budget calls for go to `report`.
fb::PlanT compileRecipe(const Recipe &recipe, const std::string &dumpFolder, FILE *report = stdout);
std::string printRecipeStage(const Recipe &recipe, const std::string &stage,
                             const std::string &dumpFolder);

} // namespace dtc
