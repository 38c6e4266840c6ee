#include "tools/common/command_line.h"

#include "support/outcome.h"
#include "support/versions.h"

namespace dtc {

int runCommandLine(CLI::App &app, int argc, const char *const *argv, FunctionRef<int()> body) {
  app.set_version_flag("--version", versionText(app.get_name()));
  try {
    app.parse(argc, argv);
    return body();
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    std::string command = app.get_name();
    for (const CLI::App *subcommand : app.get_subcommands())
      command += " " + subcommand->get_name();
    const std::string message = std::string(error.what()) + "; see `" + command + " --help`";
    return Outcome{ExitStatus::BadInput, message}.report();
  } catch (const std::exception &exception) {
    return Outcome::of(exception).report();
  }
}

} // namespace dtc
