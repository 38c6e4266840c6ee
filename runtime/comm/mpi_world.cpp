// The MPI plugin. MPI's own errors keep their default handler, which ends the whole job.
#include "runtime/comm/mpi_window.h"
#include "runtime/comm/world.h"

#include <algorithm>
#include <limits>
#include <mpi.h>
#include <optional>

namespace dtc {
namespace {

/// Waits for a request, or until `interrupted(waited)`.
template <typename Predicate>
bool await(MPI_Request &request, const Predicate &interrupted) {
  for (Stopwatch waited;; waited.pause()) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0)
      return true;
    if (interrupted(waited.elapsed()))
      return false;
  }
}

/// Sends a message with no contents to every rank, this one included, and waits for none.
void tellAll(MPI_Comm channel, int tag) {
  int size = 0;
  MPI_Comm_size(channel, &size);
  for (int rank = 0; rank < size; ++rank) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, channel, &request);
    MPI_Request_free(&request);
  }
}

/// A message with no contents, which a rank that fails sends to all.
class Alarm {
public:
  Alarm() {
    MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
    MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, channel_, &listening_);
  }

  void raise() { tellAll(channel_, 0); }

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

/// Ranks that share a host exchange through a window, and others through MPI's collectives. MPI
/// cannot cancel one of those, so if an alarm abandons it, it may still touch its buffers. That is
/// why they belong to the group, and the group outlives MPI.
class MpiGroup final : public Group {
public:
  MpiGroup(MPI_Comm communicator, Alarm &alarm, Seconds timeout)
      : communicator_(communicator), alarm_(alarm), timeout_(timeout) {
    MPI_Comm_rank(communicator, &rank_);
    MPI_Comm_size(communicator, &size_);
    window_ = openMpiWindow(communicator);
    outbox_.resize(window_ ? 0 : outboxBytesFor(size_));
    inbox_.resize(outbox_.size());
    parts_.resize(size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::span<std::byte> outbox() override { return window_ ? window_->outbox() : outbox_; }
  Parts allGather(int64_t bytes) override {
    return window_ ? share(*window_, 0) : exchange(MPI_Iallgather, bytes);
  }
  Parts allToAll(int64_t bytes) override {
    return window_ ? share(*window_, rank_ * bytes) : exchange(MPI_Ialltoall, bytes);
  }

  Group &split(int color) override {
    // No alarm can end MPI_Comm_split, so first make sure that every member will get there.
    barrier();
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(communicator_, color, rank_, &part);
    return *children_.emplace_back(std::make_unique<MpiGroup>(part, alarm_, timeout_));
  }

  void checkPeers() override {
    if (alarm_.isRaised())
      throw PeerFailed();
  }

private:
  bool isInterrupted(Seconds waited) { return alarm_.isRaised() || waited > timeout_; }

  [[noreturn]] void giveUp() {
    checkPeers();
    throw Stalled();
  }

  /// This rank's part lies at `offset` in each outbox.
  Parts share(SharedWindow &window, int64_t offset) {
    if (auto parts = window.exchange(offset, [&](Seconds waited) { return isInterrupted(waited); }))
      return *parts;
    giveUp();
  }

  Parts exchange(decltype(MPI_Iallgather) *start, int64_t bytes) {
    // An empty collective need not wait for anybody.
    const int count = std::max(static_cast<int>(bytes), 1);
    MPI_Request request = MPI_REQUEST_NULL;
    start(outbox_.data(), count, MPI_BYTE, inbox_.data(), count, MPI_BYTE, communicator_, &request);
    if (!await(request, [&](Seconds waited) { return isInterrupted(waited); }))
      giveUp();
    for (int i = 0; i < size_; ++i)
      parts_[i] = inbox_.data() + i * bytes;
    return parts_;
  }

  MPI_Comm communicator_;
  Alarm &alarm_;
  Seconds timeout_;
  int rank_ = 0;
  int size_ = 0;
  std::optional<SharedWindow> window_;
  std::vector<std::byte> outbox_;
  std::vector<std::byte> inbox_;
  std::vector<const std::byte *> parts_;
  std::vector<std::unique_ptr<MpiGroup>> children_;
};

class MpiWorld final : public World {
public:
  explicit MpiWorld(Seconds timeout) : timeout_(timeout) {
    MPI_Comm_dup(MPI_COMM_WORLD, &conclusions_);
  }

  ~MpiWorld() override {
    alarm_.stopListening();
    MPI_Barrier(conclusions_);
    MPI_Finalize();
  }

  Group &ranks() override { return ranks_; }
  void raiseAlarm() override { alarm_.raise(); }

  Conclusion conclude(const Outcome *own) override {
    // The least of these numbers, compared from the left, is the conclusion.
    const int64_t standing = !own ? 2 : static_cast<int64_t>(own->error.empty());
    const int64_t status = static_cast<int64_t>(own ? own->status : ExitStatus::Failed);
    conclusion_ = standing << 48 | int64_t{ranks_.rank()} << 8 | status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &conclusion_, 1, MPI_INT64_T, MPI_MIN, conclusions_, &request);
    // Once a rank has failed, all that are still alive come soon, and each answers a roll call.
    std::optional<Seconds> deadline;
    auto isOverdue = [&](Seconds waited) {
      if (!deadline && waited > timeout_)
        alarm_.raise();
      if (!deadline && (waited > timeout_ || alarm_.isRaised())) {
        tellAll(conclusions_, static_cast<int>(standing));
        deadline = waited + gracePeriod(timeout_);
      }
      return deadline && waited > *deadline;
    };
    while (!await(request, isOverdue))
      if (Conclusion partial = callRoll(); !partial.absent.empty())
        return partial;
    return {static_cast<ExitStatus>(conclusion_ & 0xFF),
            static_cast<int>(conclusion_ >> 8 & 0xFFFFFFFF)};
  }

private:
  /// Each rank that is present has sent its standing as a message's tag.
  Conclusion callRoll() {
    Conclusion conclusion{ExitStatus::Failed, ranks_.rank()};
    int best = std::numeric_limits<int>::max();
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      int isPresent = 0;
      MPI_Status message{};
      MPI_Iprobe(rank, MPI_ANY_TAG, conclusions_, &isPresent, &message);
      if (isPresent == 0) {
        conclusion.absent.push_back(rank);
      } else if (message.MPI_TAG < best) {
        best = message.MPI_TAG;
        conclusion.speaker = rank;
      }
    }
    return conclusion;
  }

  Seconds timeout_;
  Alarm alarm_;
  MpiGroup ranks_{MPI_COMM_WORLD, alarm_, timeout_};
  /// A member, since MPI may write it after `conclude` has given up.
  int64_t conclusion_ = 0;
  MPI_Comm conclusions_ = MPI_COMM_NULL;
};

} // namespace
} // namespace dtc

dtc::World *dtcJoinMpiWorld(double timeoutSeconds) {
  int granted = 0;
  // The CPU's communication thread and the main one take turns.
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted);
  return new dtc::MpiWorld(dtc::Seconds(timeoutSeconds));
}
