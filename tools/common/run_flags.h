// The flags of dtc-run, which `dtc train` takes too.
#pragma once

#include "runtime/train/run_options.h"

#include <CLI/CLI.hpp>

namespace dtc {

/// Adds --out, --threads, --stop-after and --resume, and refuses the flags that are not built yet.
/// The plan and --set are left to the caller.
void addRunFlags(CLI::App &app, RunOptions &options);

/// The arguments with which dtc-run gets these options.
std::vector<std::string> runArguments(const RunOptions &options);

/// All of `dtc train` after its flags are parsed. Checks that `options.out` may take the run, has
/// `compile` write the plan to the path that it is given, and replaces this process with dtc-run.
/// Under a launcher only the first rank compiles.
[[noreturn]] void compileAndRun(RunOptions options,
                                const std::function<void(const std::string &planPath)> &compile);

} // namespace dtc
