// What the mains share.
#pragma once

#include "support/function_ref.h"

#include <CLI/CLI.hpp>

namespace dtc {

/// Parses the command line into `app`, calls `body` and returns the exit status: that of `body`, 0
/// after --help or --version, or the one that goes with an error, which it prints.
int runCommandLine(CLI::App &app, int argc, const char *const *argv, FunctionRef<int()> body);

} // namespace dtc
