#include "runtime/comm/shared_window.h"

#include <atomic>
#include <bit>
#include <climits>
#include <immintrin.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace dtc {
namespace {

constexpr int64_t kCacheLine = 64;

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

struct SharedWindow::Barrier {
  alignas(kCacheLine) std::atomic<uint32_t> arrived;
  /// The rounds that are complete. Sleepers wait on it as a futex.
  alignas(kCacheLine) std::atomic<uint32_t> rounds;
  std::atomic<uint32_t> sleepers;
};

// The window is never freed here: that would wait for ranks that may have failed.
std::optional<SharedWindow> SharedWindow::open(MPI_Comm ranks, int64_t outboxBytes) {
  SharedWindow shared;
  int size = 0, neighbours = 0;
  MPI_Comm_rank(ranks, &shared.rank_);
  MPI_Comm_size(ranks, &size);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, shared.rank_, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &neighbours);
  const int64_t bytes = kCacheLine + int64_t{sizeof(Barrier)} + 2 * outboxBytes;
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
  for (int rank = 0; rank < size; ++rank) {
    MPI_Win_shared_query(window, rank, &granted, &unit, static_cast<void *>(&start));
    // Mappings start at pages, so all ranks round alike.
    start += -std::bit_cast<uintptr_t>(start) % kCacheLine;
    if (rank == 0)
      shared.barrier_ =
          shared.rank_ == 0 ? new (start) Barrier() : reinterpret_cast<Barrier *>(start);
    shared.outboxes_.push_back(start + sizeof(Barrier));
  }
  shared.outboxBytes_ = outboxBytes;
  // This also keeps the others from the barrier until it exists.
  if (coresOf(host) >= std::max(size, ranksOnHost()))
    shared.spin_ = std::chrono::microseconds(100);
  return shared;
}

std::span<std::byte> SharedWindow::outbox() const {
  return {outboxOf(rank_, round_), static_cast<size_t>(outboxBytes_)};
}

bool SharedWindow::publish(FunctionRef<bool(Seconds)> interrupted) {
  Barrier &barrier = *barrier_;
  const uint32_t round = round_++;
  if (++barrier.arrived == outboxes_.size()) {
    barrier.arrived = 0;
    barrier.rounds = round_;
    if (barrier.sleepers > 0)
      syscall(SYS_futex, &barrier.rounds, FUTEX_WAKE, INT_MAX);
    return true;
  }

  Stopwatch waited;
  while (barrier.rounds == round && waited.elapsed() < spin_)
    _mm_pause();
  while (barrier.rounds == round) {
    constexpr timespec kNap = {.tv_sec = 0, .tv_nsec = 10'000'000};
    ++barrier.sleepers;
    syscall(SYS_futex, &barrier.rounds, FUTEX_WAIT, round, &kNap);
    --barrier.sleepers;
    if (barrier.rounds == round && interrupted(waited.elapsed()))
      return barrier.rounds != round;
  }
  return true;
}

} // namespace dtc
