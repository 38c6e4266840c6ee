#include "runtime/comm/mpi_window.h"

#include <bit>
#include <sched.h>
#include <sys/statvfs.h>

namespace dtc {
namespace {

bool allAgree(MPI_Comm ranks, bool holds) {
  int all = static_cast<int>(holds);
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, ranks);
  return all != 0;
}

/// Containers give /dev/shm little room, and touching a page past it is a bus error.
bool hasRoomFor(int64_t bytes) {
  // Other groups may be making windows too, and MPI's own messages go there as well.
  constexpr int64_t kMargin = 4;
  struct statvfs disk{};
  return statvfs("/dev/shm", &disk) != 0 ||
         static_cast<int64_t>(disk.f_bavail * disk.f_frsize) >= kMargin * bytes;
}

/// The cores on which any of the ranks may run.
int coresOf(MPI_Comm ranks) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, ranks);
  return CPU_COUNT(&cores);
}

/// The ranks on this host, if the launcher says. They may belong to other groups.
int ranksOnHost() {
  const char *text = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
}

} // namespace

// The window is never freed here: that would wait for ranks that may have failed.
std::optional<SharedWindow> openMpiWindow(MPI_Comm ranks) {
  int own = 0, size = 0, neighbours = 0;
  MPI_Comm_rank(ranks, &own);
  MPI_Comm_size(ranks, &size);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, own, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);
  const int64_t bytes = SharedWindow::kAlignment + SharedWindow::blockBytes(size);
  if (neighbours < size || !allAgree(host, hasRoomFor(size * bytes)))
    return std::nullopt;

  // MPI may have been set up without the component that shares memory.
  MPI_Comm_set_errhandler(host, MPI_ERRORS_RETURN);
  MPI_Win window = MPI_WIN_NULL;
  std::byte *start = nullptr;
  MPI_Aint granted = 0;
  int unit = 0;
  if (!allAgree(host, MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, host,
                                              static_cast<void *>(&start), &window) == MPI_SUCCESS))
    return std::nullopt;
  std::fill_n(start, bytes, std::byte{0});
  std::vector<std::byte *> blocks(size);
  for (int rank = 0; rank < size; ++rank) {
    MPI_Win_shared_query(window, rank, &granted, &unit, static_cast<void *>(&start));
    // Mappings start at pages, so all ranks round alike.
    blocks[rank] = start + -std::bit_cast<uintptr_t>(start) % SharedWindow::kAlignment;
  }
  // Counting the cores also keeps each rank from the window until all have cleared it.
  return SharedWindow(own, std::move(blocks), coresOf(host) >= std::max(size, ranksOnHost()));
}

} // namespace dtc
