#include "runtime/comm/local_world.h"

#include "runtime/comm/shared_window.h"
#include "support/error.h"

#include <atomic>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

namespace dtc {
namespace {

int64_t inWholePages(int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  return (bytes + page - 1) / page * page;
}

int64_t windowBytes(int ranks) { return inWholePages(ranks * SharedWindow::blockBytes(ranks)); }

/// The file begins with this and an Ending for each rank. The window of all ranks comes next, and
/// then that of each smaller group. Zeros are the first value of everything.
struct Header {
  std::atomic<bool> alarm;
  /// What the windows of the smaller groups take so far.
  std::atomic<int64_t> splitBytes;
};

/// How a rank has ended. Of those that have, the lowest rank with the least standing speaks.
struct Ending {
  enum Standing : uint8_t { NotYet, WithError, WithoutError, SawOtherFail };

  std::atomic<Standing> standing;
  ExitStatus status;
};

/// One rank's view of the file.
struct Memory {
  Memory(int descriptor, int ranks, Seconds timeout)
      : descriptor(descriptor),
        firstWindow(inWholePages(static_cast<int64_t>(sizeof(Header) + ranks * sizeof(Ending)))),
        laterWindows(firstWindow + windowBytes(ranks)),
        header(reinterpret_cast<Header *>(mapSharedMemory(descriptor, 0, firstWindow))),
        endings(reinterpret_cast<Ending *>(header + 1), ranks), timeout(timeout) {
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    hasOwnCore = CPU_COUNT(&cores) >= ranks;
  }

  SharedWindow window(int64_t offset, int rank, int ranks) const {
    std::byte *start = mapSharedMemory(descriptor, offset, windowBytes(ranks));
    std::vector<std::byte *> blocks(ranks);
    for (int each = 0; each < ranks; ++each)
      blocks[each] = start + each * SharedWindow::blockBytes(ranks);
    return {rank, std::move(blocks), hasOwnCore};
  }

  int descriptor;
  int64_t firstWindow, laterWindows;
  Header *header;
  std::span<Ending> endings;
  Seconds timeout;
  bool hasOwnCore = false;
};

class LocalGroup final : public Group {
public:
  LocalGroup(const Memory &memory, int64_t offset, int rank, int size)
      : memory_(memory), window_(memory.window(offset, rank, size)), rank_(rank), size_(size) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::span<std::byte> outbox() override { return window_.outbox(); }
  Parts allGather(int64_t /*bytes*/) override { return exchange(0); }
  Parts allToAll(int64_t bytes) override { return exchange(rank_ * bytes); }

  // The first member of each new group takes room for its window, and tells the others where.
  Group &split(int color) override {
    const std::string own = std::to_string(color);
    const std::vector<std::string> colors = gather(own);
    const auto rank = static_cast<int>(std::count(colors.begin(), colors.begin() + rank_, own));
    const auto size = static_cast<int>(std::ranges::count(colors, own));
    const int64_t taken = rank == 0 ? memory_.header->splitBytes.fetch_add(windowBytes(size)) : 0;
    const auto first = std::ranges::find(colors, own) - colors.begin();
    const int64_t offset = memory_.laterWindows + std::stoll(gather(std::to_string(taken))[first]);
    return *children_.emplace_back(std::make_unique<LocalGroup>(memory_, offset, rank, size));
  }

  void checkPeers() override {
    if (memory_.header->alarm)
      throw PeerFailed();
  }

private:
  Parts exchange(int64_t offset) {
    auto isOver = [&](Seconds waited) { return memory_.header->alarm || waited > memory_.timeout; };
    if (const std::optional<Parts> parts = window_.exchange(offset, isOver))
      return *parts;
    checkPeers();
    throw Stalled();
  }

  const Memory &memory_;
  SharedWindow window_;
  int rank_, size_;
  std::vector<std::unique_ptr<LocalGroup>> children_;
};

class LocalWorld final : public World {
public:
  LocalWorld(int descriptor, int rank, int ranks, Seconds timeout)
      : memory_(descriptor, ranks, timeout), ranks_(memory_, memory_.firstWindow, rank, ranks) {}

  Group &ranks() override { return ranks_; }
  void raiseAlarm() override { memory_.header->alarm = true; }

  Conclusion conclude(const Outcome *own) override {
    Ending &ending = memory_.endings[ranks_.rank()];
    ending.status = own ? own->status : ExitStatus::Failed;
    ending.standing = !own                 ? Ending::SawOtherFail
                      : own->error.empty() ? Ending::WithoutError
                                           : Ending::WithError;
    // Once a rank has failed, all that are still alive come soon.
    std::optional<Seconds> deadline;
    for (Stopwatch waited;; waited.pause()) {
      if (waited.elapsed() > memory_.timeout)
        raiseAlarm();
      if (!deadline && memory_.header->alarm)
        deadline = waited.elapsed() + gracePeriod(memory_.timeout);
      if (Conclusion conclusion = callRoll();
          conclusion.absent.empty() || (deadline && waited.elapsed() > *deadline))
        return conclusion;
    }
  }

private:
  Conclusion callRoll() const {
    Conclusion conclusion{};
    std::optional<Ending::Standing> least;
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      const Ending::Standing standing = memory_.endings[rank].standing;
      if (standing == Ending::NotYet) {
        conclusion.absent.push_back(rank);
      } else if (!least || standing < *least) {
        least = standing;
        conclusion.speaker = rank;
        conclusion.status = memory_.endings[rank].status;
      }
    }
    return conclusion;
  }

  Memory memory_;
  LocalGroup ranks_;
};

RunError cannotShare() {
  return RunError("cannot share memory between the ranks: {}", systemError());
}

} // namespace

Descriptor createSharedMemory() {
  Descriptor file(memfd_create("dtc-ranks", 0));
  if (!file)
    throw cannotShare();
  return file;
}

std::byte *mapSharedMemory(int descriptor, int64_t offset, int64_t bytes) {
  // Unlike ftruncate, this never shrinks the file, so the ranks may call it in any order.
  if (TEMP_FAILURE_RETRY(fallocate(descriptor, 0, offset, bytes)) != 0)
    throw cannotShare();
  void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
  if (address == MAP_FAILED)
    throw cannotShare();
  return static_cast<std::byte *>(address);
}

std::unique_ptr<World> joinLocalWorld(int memory, int rank, int ranks, Seconds timeout) {
  return std::make_unique<LocalWorld>(memory, rank, ranks, timeout);
}

} // namespace dtc
