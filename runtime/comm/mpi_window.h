// Part of the MPI plugin.
#pragma once

#include "runtime/comm/shared_window.h"

#include <mpi.h>

namespace dtc {

/// All ranks must call this. Empty on all of them unless they share a host that has the room.
std::optional<SharedWindow> openMpiWindow(MPI_Comm ranks);

} // namespace dtc
