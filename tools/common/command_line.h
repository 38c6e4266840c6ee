// What the mains share.
#pragma once

#include "support/function_ref.h"

#include <CLI/CLI.hpp>

namespace dtc {

/// Ends the help of a program, or of one of its commands, with examples. Each is what follows the
/// program's name.
void addExamples(CLI::App &command, const std::vector<std::string> &examples);

/// Parses the command line into `app`, calls `body` and returns the exit status: that of `body`, 0
/// after --help or --version, or the one that goes with an error, which it prints.
int runCommandLine(CLI::App &app, int argc, const char *const *argv, FunctionRef<int()> body);

} // namespace dtc
