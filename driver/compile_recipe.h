// Joins the front ends to the compiler. This header needs none of MLIR's.
#pragma once

#include "driver/results.h"
#include "formats/recipe/recipe.h"

namespace dtc {

Compiled compileRecipe(const Recipe &recipe, const CompileListener &listener = {});

/// The IR as it stands after `stage`.
std::string printRecipeStage(const Recipe &recipe, const std::string &stage,
                             const CompileListener &listener = {});

} // namespace dtc
