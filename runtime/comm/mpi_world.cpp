// The MPI plugin. MPI's own errors keep their default handler, which ends the whole job.
#include "runtime/comm/world.h"

#include <algorithm>
#include <chrono>
#include <mpi.h>
#include <thread>

namespace dtc {
namespace {

/// Waits for a request without holding a core for long, or until `interrupted()`.
template <typename Predicate>
bool await(MPI_Request &request, const Predicate &interrupted) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0)
      return true;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < 20us)
      continue;
    if (interrupted())
      return false;
    if (waited < 20ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(100us);
  }
}

/// A message with no contents, which a rank that fails sends to all.
class Alarm {
public:
  Alarm() {
    MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
    MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, channel_, &listening_);
  }

  void raise() {
    int size = 0;
    MPI_Comm_size(channel_, &size);
    for (int rank = 0; rank < size; ++rank) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, 0, channel_, &request);
      MPI_Request_free(&request);
    }
  }

  bool isRaised() {
    int done = 0;
    MPI_Test(&listening_, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  void stopListening() {
    if (isRaised())
      return;
    MPI_Cancel(&listening_);
    MPI_Wait(&listening_, MPI_STATUS_IGNORE);
  }

private:
  MPI_Comm channel_ = MPI_COMM_NULL;
  MPI_Request listening_ = MPI_REQUEST_NULL;
};

/// MPI cannot cancel a collective, so one that an alarm abandons may still touch its buffers. That
/// is why they belong to the group, and the group outlives MPI.
class MpiGroup final : public Group {
public:
  MpiGroup(MPI_Comm communicator, Alarm &alarm) : communicator_(communicator), alarm_(alarm) {
    constexpr size_t kOutboxBytes = size_t{512} << 10;
    constexpr size_t kLeastShareBytes = size_t{16} << 10;
    MPI_Comm_rank(communicator, &rank_);
    MPI_Comm_size(communicator, &size_);
    outbox_.resize(std::max(kOutboxBytes, size_ * kLeastShareBytes));
    inbox_.resize(outbox_.size());
    parts_.resize(size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::span<std::byte> outbox() override { return outbox_; }
  Parts allGather(int64_t bytes) override { return exchange(MPI_Iallgather, bytes); }
  Parts allToAll(int64_t bytes) override { return exchange(MPI_Ialltoall, bytes); }

  Group &split(int color) override {
    // No alarm can end MPI_Comm_split, so first make sure that every member will get there.
    barrier();
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(communicator_, color, rank_, &part);
    return *children_.emplace_back(std::make_unique<MpiGroup>(part, alarm_));
  }

private:
  Parts exchange(decltype(MPI_Iallgather) *start, int64_t bytes) {
    // An empty collective need not wait for anybody.
    const int count = std::max(static_cast<int>(bytes), 1);
    MPI_Request request = MPI_REQUEST_NULL;
    start(outbox_.data(), count, MPI_BYTE, inbox_.data(), count, MPI_BYTE, communicator_, &request);
    if (!await(request, [&] { return alarm_.isRaised(); }))
      throw PeerFailed();
    for (int i = 0; i < size_; ++i)
      parts_[i] = inbox_.data() + i * bytes;
    return parts_;
  }

  MPI_Comm communicator_;
  Alarm &alarm_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<std::byte> outbox_;
  std::vector<std::byte> inbox_;
  std::vector<const std::byte *> parts_;
  std::vector<std::unique_ptr<MpiGroup>> children_;
};

class MpiWorld final : public World {
public:
  MpiWorld() { MPI_Comm_dup(MPI_COMM_WORLD, &verdicts_); }

  ~MpiWorld() override {
    alarm_.stopListening();
    MPI_Barrier(verdicts_);
    MPI_Finalize();
  }

  Group &ranks() override { return ranks_; }
  void raiseAlarm() override { alarm_.raise(); }

  Verdict conclude(const Outcome *own) override {
    // The least of these numbers, compared from the left, is the verdict.
    const int64_t standing = !own ? 2 : static_cast<int64_t>(own->error.empty());
    const int64_t status = static_cast<int64_t>(own ? own->status : ExitStatus::Failed);
    int64_t verdict = standing << 48 | int64_t{ranks_.rank()} << 8 | status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &verdict, 1, MPI_INT64_T, MPI_MIN, verdicts_, &request);
    await(request, [] { return false; });
    return {static_cast<ExitStatus>(verdict & 0xFF), static_cast<int>(verdict >> 8 & 0xFFFFFFFF)};
  }

private:
  Alarm alarm_;
  MpiGroup ranks_{MPI_COMM_WORLD, alarm_};
  MPI_Comm verdicts_ = MPI_COMM_NULL;
};

} // namespace
} // namespace dtc

dtc::World *dtcJoinMpiWorld() {
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  return new dtc::MpiWorld();
}
