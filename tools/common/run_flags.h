// The flags of dtc-run, which `dtc train`, `dtc evaluate` and `dtc predict` take too.
#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/run/run_options.h"

#include <CLI/CLI.hpp>

namespace dtc {

/// How `dtc train` gives RunOptions::keepsPlan to dtc-run. It is not for users.
inline constexpr const char *kKeepPlanFlag = "--keep-plan";

/// Adds a flag whose value, which help calls `name`, must not be empty. "~" is the home folder.
CLI::Option *addPath(CLI::App &app, const std::string &flag, std::string &target,
                     const std::string &name, const std::string &help);
/// Adds --threads and --from, which go with any use of a plan.
void addStartFlags(CLI::App &app, RunOptions &options);
/// Adds the flags that only training takes, and returns them. The first is --out.
std::vector<CLI::Option *> addTrainingFlags(CLI::App &app, RunOptions &options);
/// Throws for a combination of those that the parser cannot refuse by itself.
void checkTrainingFlags(const RunOptions &options);
CLI::Option *addAcceptFlag(CLI::App &app, RunOptions &options);
CLI::Option *addSplitFlag(CLI::App &app, RunOptions &options);

/// The arguments with which dtc-run gets these options.
std::vector<std::string> runArguments(const RunOptions &options);

/// Where `dtc train` hands a plan to the ranks of a launcher.
std::string sharedPlanPathIn(const std::string &run);

/// Replaces this process with dtc-run on the plan that `compile` gives. For training it first
/// checks that `options.out` may take the run, and under a launcher only the first rank compiles.
[[noreturn]] void compileAndRun(RunOptions options, const std::function<fb::PlanT()> &compile);

} // namespace dtc
