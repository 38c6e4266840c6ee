#include "runtime/comm/world.h"

#include "support/error.h"
#include "support/process.h"
#include "support/shared_library.h"

#include <filesystem>

namespace dtc {

std::unique_ptr<World> joinWorld(Seconds timeout) {
  const std::string path =
      std::filesystem::path(executablePath()).parent_path().parent_path() / "lib" / DTC_MPI_PLUGIN;
  const SharedLibrary plugin(path, SharedLibrary::Lifetime::Process,
                             "a plan with several ranks needs MPI, which cannot be loaded");
  auto *join = plugin.find<decltype(dtcJoinMpiWorld)>("dtcJoinMpiWorld");
  if (!join)
    throw RunError("{}: not dtc's MPI plugin", path);
  return std::unique_ptr<World>(join(timeout.count()));
}

} // namespace dtc
