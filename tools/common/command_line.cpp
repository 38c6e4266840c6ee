#include "tools/common/command_line.h"

#include "runtime/launch/compiler_process.h"
#include "support/installation.h"
#include "support/nearest_name.h"
#include "support/outcome.h"
#include "support/outputs.h"
#include "support/versions.h"

#include <fmt/format.h>

namespace dtc {
namespace {

/// What every program's own help ends with.
std::string generalHelp() {
  std::string text =
      "\n\nExit status: 0 done; 1 the work failed; 2 the input is wrong; 3 stopped by "
      "a signal, after saving.";
  const std::filesystem::path manual = installationFolder() / "share/doc/dtc/README.md";
  if (std::error_code ignored; std::filesystem::exists(manual, ignored))
    text += fmt::format("\nThe manual starts at {}", manual.string());
  return text;
}

/// CLI11 would say only that a subcommand is required.
std::string describeMissingCommand(const CLI::App &app, std::string_view word) {
  std::vector<std::string> names;
  for (const CLI::App *command : app.get_subcommands(/*filter=*/nullptr))
    names.push_back(command->get_name());
  if (word.empty() || word.starts_with('-'))
    return fmt::format("expected a command: {}", fmt::join(names, ", "));
  const std::optional<std::string> nearest = nearestName(word, names);
  return fmt::format("there is no command '{}'{}", word,
                     nearest ? fmt::format(" (did you mean '{}'?)", *nearest) : "");
}

int parseAndRun(CLI::App &app, int argc, const char *const *argv, FunctionRef<int()> body) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  }
  return body();
}

Outcome outcomeOfCommand(CLI::App &app, int argc, const char *const *argv,
                         FunctionRef<int()> body) {
  try {
    const int status = parseAndRun(app, argc, argv, body);
    if (status == 0)
      requireStandardOutputWritten();
    return {static_cast<ExitStatus>(status)};
  } catch (const CLI::ParseError &error) {
    std::string command = app.get_name();
    for (const CLI::App *subcommand : app.get_subcommands())
      command += " " + subcommand->get_name();
    const bool lacksCommand = app.get_require_subcommand_min() > app.get_subcommands().size();
    const std::string cause =
        lacksCommand ? describeMissingCommand(app, argc > 1 ? argv[1] : "") : error.what();
    return {ExitStatus::BadInput, cause + "; see `" + command + " --help`"};
  } catch (const std::exception &exception) {
    return Outcome::of(exception);
  }
}

} // namespace

void addExamples(CLI::App &command, const std::vector<std::string> &examples) {
  const CLI::App *program = command.get_parent() ? command.get_parent() : &command;
  std::string text = "Examples:";
  for (const std::string &example : examples)
    text += fmt::format("\n  {} {}", program->get_name(), example);
  command.footer(text);
}

int runCommandLine(CLI::App &app, int argc, const char *const *argv, FunctionRef<int()> body) {
  app.set_version_flag("--version", versionText(app.get_name()));
  app.footer(app.get_footer() + generalHelp());
  int outcomeTo = -1;
  app.add_option(kOutcomeFlag, outcomeTo)->group("");
  const Outcome outcome = outcomeOfCommand(app, argc, argv, body);
  if (outcomeTo < 0)
    return outcome.report();
  sendOutcome(outcomeTo, outcome);
  return static_cast<int>(outcome.status);
}

} // namespace dtc
