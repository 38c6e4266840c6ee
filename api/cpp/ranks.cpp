#include "api/cpp/ranks.h"

#include "runtime/launch/job.h"
#include "runtime/launch/launcher.h"
#include "runtime/run/migration.h"

#include <cstdlib>

namespace dtc::api {
namespace {

/// A process that has failed does not wait for the others, which the launcher then ends.
void leave(int status, void *joined) {
  auto *world = static_cast<World *>(joined);
  if (const Outcome done; status == 0 && world->conclude(&done).absent.empty())
    delete world;
}

/// MPI cannot start twice in a process, so all sessions share this.
World &world() {
  static World *const kWorld = [] {
    World *joined = joinLaunchersWorld(peerTimeout()).release();
    on_exit(leave, joined);
    return joined;
  }();
  return *kWorld;
}

} // namespace

Group &ranksFor(const std::string &path, SoloGroup &solo) {
  const int ranks = ranksOfPlan(path);
  if (ranks == 1)
    return solo;
  if (!launcherRank())
    throw InputError(
        "{0}: mesh: the plan is for {1} ranks; start this program with `mpirun -n {1}`", path,
        ranks);
  return world().ranks();
}

} // namespace dtc::api
