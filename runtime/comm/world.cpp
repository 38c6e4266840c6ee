#include "runtime/comm/world.h"

#include "support/error.h"
#include "support/installation.h"
#include "support/shared_library.h"

namespace dtc {

std::unique_ptr<World> joinMpiWorld(Seconds timeout) {
  const std::string path = installationFolder() / "lib" / DTC_MPI_PLUGIN;
  const SharedLibrary plugin(path, SharedLibrary::Lifetime::Process,
                             "ranks that a launcher starts need MPI, which cannot be loaded");
  auto *join = plugin.find<decltype(dtcJoinMpiWorld)>("dtcJoinMpiWorld");
  if (!join)
    throw RunError("{}: not dtc's MPI plugin", path);
  return std::unique_ptr<World>(join(timeout.count()));
}

} // namespace dtc
