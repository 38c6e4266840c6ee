#include "tools/dtc/listener.h"

#include "support/error.h"
#include "support/file.h"

#include <filesystem>

namespace dtc {

CompileListener listenerFor(FILE *choices, const std::string &dumpFolder) {
  CompileListener listener;
  listener.onMessage = [choices](const CompileMessage &message) {
    if (message.kind == CompileMessage::Kind::Warning)
      return fmt::print(stderr, "warning: {}\n", message.text);
    fmt::print(choices, "{}", message.text);
    std::fflush(choices);
  };
  if (dumpFolder.empty())
    return listener;
  listener.afterPass = [dumpFolder](size_t number, std::string_view pass, std::string_view ir) {
    std::error_code error;
    if (std::filesystem::create_directories(dumpFolder, error); error)
      throw InputError("{}: cannot make the folder for --dump-ir: {}", dumpFolder, error.message());
    writeFileAtomically(fmt::format("{}/{:02}-{}.mlir", dumpFolder, number, pass), ir);
  };
  return listener;
}

} // namespace dtc
