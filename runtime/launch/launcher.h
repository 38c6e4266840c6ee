// Which program started this process as one of a job's, by the variables that launchers set.
#pragma once

#include "runtime/comm/world.h"

#include <optional>

namespace dtc {

std::optional<int> numberInEnvironment(const char *name);

/// This process's rank, if mpirun, srun or the like started it. Throws an InputError if it is one
/// of several that a launcher without MPI started, such as torchrun: each would run the whole job.
std::optional<int> launcherRank();

/// Joins the launcher's job through MPI. Throws an InputError if MPI finds fewer ranks than the
/// launcher has started.
std::unique_ptr<World> joinLaunchersWorld(Seconds timeout);

} // namespace dtc
