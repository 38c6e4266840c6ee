// Shows on the command line what the driver reports.
#pragma once

#include "driver/results.h"

#include <cstdio>

namespace dtc {

/// Prints warnings to standard error, and a budget's choices to `choices`. Unless `dumpFolder` is
/// empty, it gets one numbered file for each pass.
CompileListener listenerFor(FILE *choices, const std::string &dumpFolder = "");

} // namespace dtc
