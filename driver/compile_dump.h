// Goes on compiling from IR that `--dump-ir` or `--emit` wrote, and that `dtc-opt` may have
// changed.
#pragma once

#include "driver/results.h"

namespace dtc {

/// These are to the dump at `path` as `compileRecipe` and `printRecipeStage` are to a recipe.
Compiled compileDump(const std::string &path, const CompileListener &listener = {});
std::string printDumpStage(const std::string &path, const std::string &stage,
                           const CompileListener &listener = {});

} // namespace dtc
