// What the compiler is told, whether it starts from a recipe or from a dump.
#pragma once

#include "compiler/pipeline.h"
#include "driver/results.h"
#include "driver/strategy.h"

namespace dtc {

/// Throws if the recipe's target is unknown.
CompileOptions optionsOf(const Recipe &recipe, const Strategy &strategy);

/// Passes the compiler's warnings and IR on to the listener. Its `warn` is never empty.
CompileObserver observerOf(const CompileListener &listener);

/// Throws unless `--emit` can take it.
void checkStageName(const std::string &stage);

} // namespace dtc
