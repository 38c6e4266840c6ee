#include "runtime/comm/shared_window.h"

#include <atomic>
#include <climits>
#include <immintrin.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace dtc {

struct SharedWindow::Barrier {
  alignas(kAlignment) std::atomic<uint32_t> arrived;
  /// The rounds that are complete. Sleepers wait on it as a futex.
  alignas(kAlignment) std::atomic<uint32_t> rounds;
  std::atomic<uint32_t> sleepers;
};

int64_t outboxBytesFor(int ranks) {
  constexpr int64_t kUsualBytes = int64_t{1} << 20, kLeastShareBytes = int64_t{4} << 10;
  return std::max(kUsualBytes, ranks * kLeastShareBytes);
}

int64_t SharedWindow::blockBytes(int ranks) {
  return int64_t{sizeof(Barrier)} + 2 * outboxBytesFor(ranks);
}

SharedWindow::SharedWindow(int rank, std::vector<std::byte *> blocks, bool hasOwnCore)
    : rank_(rank), blocks_(std::move(blocks)),
      outboxBytes_(outboxBytesFor(static_cast<int>(blocks_.size()))),
      spin_(std::chrono::microseconds(hasOwnCore ? 100 : 0)), parts_(blocks_.size()) {}

std::byte *SharedWindow::outboxOf(int rank, uint32_t round) const {
  return blocks_[rank] + sizeof(Barrier) + round % 2 * outboxBytes_;
}

std::span<std::byte> SharedWindow::outbox() const {
  return {outboxOf(rank_, round_), static_cast<size_t>(outboxBytes_)};
}

std::optional<Group::Parts> SharedWindow::exchange(int64_t offset,
                                                   FunctionRef<bool(Seconds)> interrupted) {
  for (int rank = 0; rank < std::ssize(parts_); ++rank)
    parts_[rank] = outboxOf(rank, round_) + offset;
  return awaitAll(interrupted) ? std::optional<Group::Parts>(parts_) : std::nullopt;
}

bool SharedWindow::awaitAll(FunctionRef<bool(Seconds)> interrupted) {
  Barrier &barrier = *reinterpret_cast<Barrier *>(blocks_.front());
  const uint32_t round = round_++;
  if (++barrier.arrived == blocks_.size()) {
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
