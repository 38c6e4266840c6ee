// The flags of dtc-run, which `dtc train`, `dtc evaluate` and `dtc predict` take too.
#pragma once

#include "runtime/train/run_options.h"

#include <CLI/CLI.hpp>

namespace dtc {

/// Adds a flag whose value, which help calls `name`, must not be empty.
CLI::Option *addPath(CLI::App &app, const std::string &flag, std::string &target,
                     const std::string &name, const std::string &help);
/// Adds --threads and --from, which go with any use of a plan.
void addStartFlags(CLI::App &app, RunOptions &options);
/// Adds the flags that only training takes, and returns them. The first is --out.
std::vector<CLI::Option *> addTrainingFlags(CLI::App &app, RunOptions &options);
CLI::Option *addSplitFlag(CLI::App &app, RunOptions &options);

/// The arguments with which dtc-run gets these options.
std::vector<std::string> runArguments(const RunOptions &options);

/// Has `compile` write the plan to the path that it is given, and replaces this process with
/// dtc-run. For training it first checks that `options.out` may take the run, and under a launcher
/// only the first rank compiles.
[[noreturn]] void compileAndRun(RunOptions options,
                                const std::function<void(const std::string &planPath)> &compile);

} // namespace dtc
