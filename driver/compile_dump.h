// Goes on compiling from IR that `--dump-ir` or `--emit` wrote, and that `dtc-opt` may have
// changed.
#pragma once

#include "formats/plan/plan_generated.h"

namespace dtc {

/// These are to the dump at `path` as `compileRecipe` and `printRecipeStage` are to a recipe.
fb::PlanT compileDump(const std::string &path, const std::string &dumpFolder);
std::string printDumpStage(const std::string &path, const std::string &stage,
                           const std::string &dumpFolder);

} // namespace dtc
