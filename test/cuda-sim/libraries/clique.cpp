#include "test/cuda-sim/libraries/clique.h"

#include "test/cuda-sim/device/gpu.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace cudasim {
namespace {

constexpr int kMaxRanks = 64;
constexpr size_t kMembersBytes = 4096;
/// The file is sparse: only the pipes in use take memory.
constexpr size_t kFileBytes =
    kMembersBytes + sizeof(Pipe) * kMaxRanks * kMaxRanks * Clique::kChannels;
constexpr std::string_view kIdPrefix = "cuda-sim ";

} // namespace

size_t Pipe::write(std::span<const std::byte> bytes) {
  uint64_t start = written;
  size_t count = std::min({bytes.size(), kBytes - (start - consumed), kBytes - start % kBytes});
  std::copy_n(bytes.begin(), count, ring.begin() + start % kBytes);
  written = start + count;
  return count;
}

size_t Pipe::read(std::span<std::byte> bytes) {
  uint64_t start = consumed;
  size_t count = std::min({bytes.size(), written - start, kBytes - start % kBytes});
  std::copy_n(ring.begin() + start % kBytes, count, bytes.begin());
  consumed = start + count;
  return count;
}

struct Clique::Member {
  std::atomic<pid_t> process;
  int device, size;
  std::atomic<bool> joined, left;
};

ncclUniqueId Clique::newId() {
  int file = memfd_create("cuda-sim-nccl", MFD_CLOEXEC);
  require(file >= 0 && ftruncate(file, kFileBytes) == 0, ncclSystemError,
          "cannot make shared memory: {}", std::strerror(errno));
  ncclUniqueId id{};
  fmt::format_to(id.internal, "{}/proc/{}/fd/{}", kIdPrefix, getpid(), file);
  return id;
}

Clique::Clique(const ncclUniqueId &id, int size, int rank, int device) : size(size), rank(rank) {
  static_assert(sizeof(Member) * kMaxRanks <= kMembersBytes);
  require(rank >= 0 && rank < size && size <= kMaxRanks, ncclInvalidArgument, "rank {} of {}", rank,
          size);
  std::string text(id.internal, sizeof id.internal);
  require(text.starts_with(kIdPrefix), ncclInvalidArgument, "the id is not from ncclGetUniqueId");
  int file = open(&text[kIdPrefix.size()], O_RDWR | O_CLOEXEC);
  require(file >= 0, ncclSystemError, "cannot reach the process that made the id: {}",
          std::strerror(errno));
  void *address = mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  require(address != MAP_FAILED, ncclSystemError, "cannot map shared memory");
  shared = {static_cast<std::byte *>(address), [](std::byte *start) { munmap(start, kFileBytes); }};

  Member &self = member(rank);
  require(self.process.exchange(getpid()) == 0, ncclInvalidUsage, "rank {} has joined already",
          rank);
  self.device = device;
  self.size = size;
  self.joined = true;
  auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(gpu().settings.timeoutSeconds);
  for (int peer = 0; peer < size; ++peer) {
    while (!member(peer).joined) {
      require(std::chrono::steady_clock::now() < deadline, ncclSystemError, "rank {} did not join",
              peer);
      gpu().mutex.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(500));
      gpu().mutex.lock();
    }
    require(member(peer).size == size, ncclInvalidUsage, "the ranks disagree on their number");
    for (int other = 0; other < peer; ++other)
      require(member(other).device != member(peer).device, ncclInvalidUsage,
              "ranks {} and {} are both on device {}", other, peer, member(peer).device);
  }
}

Clique::Member &Clique::member(int index) const {
  return reinterpret_cast<Member *>(shared.get())[index];
}

Pipe &Clique::pipe(int from, int to, Channel channel) const {
  return reinterpret_cast<Pipe *>(shared.get() +
                                  kMembersBytes)[(from * size + to) * kChannels + channel];
}

void Clique::leave() { member(rank).left = true; }

bool Clique::hasLeft(int peer) const {
  return member(peer).left || (kill(member(peer).process, 0) != 0 && errno == ESRCH);
}

} // namespace cudasim
