// The ranks that dtc-run has started on this host. They meet in shared memory alone, so they need
// no MPI, open no socket and leave no file behind.
#pragma once

#include "runtime/comm/world.h"
#include "support/file.h"

namespace dtc {

/// A file without a name, which the programs that this process starts inherit.
Descriptor createSharedMemory();
/// Maps a part of such a file, which grows with zeros if need be. `offset` is a multiple of the
/// page size. The mapping lasts as long as the process.
std::byte *mapSharedMemory(int descriptor, int64_t offset, int64_t bytes);

/// `memory` is a file of createSharedMemory that all `ranks` have, and that was empty when the
/// first of them joined. A wait for other ranks ends with Stalled after `timeout`.
std::unique_ptr<World> joinLocalWorld(int memory, int rank, int ranks, Seconds timeout);

} // namespace dtc
