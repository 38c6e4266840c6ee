// What the compiler is told, whether it starts from a recipe or from a dump.
#pragma once

#include "compiler/pipeline.h"
#include "formats/recipe/recipe.h"

namespace dtc {

/// Throws if the recipe's target is unknown.
CompileOptions optionsOf(const Recipe &recipe);

/// Prints warnings to stderr if it `warns`. Unless `dumpFolder` is empty, that gets one numbered
/// file a pass.
CompileObserver observerOf(const std::string &dumpFolder, bool warns);

/// Throws unless `--emit` can take it.
void checkStageName(const std::string &stage);

} // namespace dtc
