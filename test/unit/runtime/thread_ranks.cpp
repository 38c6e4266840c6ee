#include "test/unit/runtime/thread_ranks.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

namespace dtc::test {
namespace {

struct Job {
  std::mutex mutex;
  std::condition_variable changed;
  bool failed = false;
};

/// What the members of one group share.
struct Meeting {
  Meeting(int size, int64_t outboxBytes) : outboxes(size, std::vector<std::byte>(outboxBytes)) {}

  std::vector<std::vector<std::byte>> outboxes;
  /// The members' arrivals at all barriers so far.
  int64_t arrivals = 0;
  /// By the number of the split, and the color.
  std::map<std::pair<size_t, std::string>, std::unique_ptr<Meeting>> children;
};

class ThreadGroup final : public Group {
public:
  ThreadGroup(Job &job, Meeting &meeting, int rank)
      : job_(job), meeting_(meeting), rank_(rank), inbox_(meeting.outboxes[0].size()),
        parts_(meeting.outboxes.size()) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(parts_.size()); }
  std::span<std::byte> outbox() override { return meeting_.outboxes[rank_]; }
  Parts allGather(int64_t bytes) override { return collect(0, bytes); }
  Parts allToAll(int64_t bytes) override { return collect(rank_ * bytes, bytes); }

  Group &split(int color) override {
    const std::string own = std::to_string(color);
    const std::vector<std::string> colors = gather(own);
    const std::scoped_lock lock(job_.mutex);
    std::unique_ptr<Meeting> &child = meeting_.children[{children_.size(), own}];
    if (!child)
      child = std::make_unique<Meeting>(std::ranges::count(colors, own), inbox_.size());
    return *children_.emplace_back(std::make_unique<ThreadGroup>(
        job_, *child, std::count(colors.begin(), colors.begin() + rank_, own)));
  }

private:
  Parts collect(int64_t offset, int64_t bytes) {
    if (bytes * size() > std::ssize(inbox_))
      throw std::logic_error("an exchange is larger than its share of the outbox");
    meet();
    for (int i = 0; i < size(); ++i) {
      std::memcpy(inbox_.data() + i * bytes, meeting_.outboxes[i].data() + offset, bytes);
      parts_[i] = inbox_.data() + i * bytes;
    }
    meet();
    return parts_;
  }

  void meet() {
    std::unique_lock lock(job_.mutex);
    const int64_t goal = (meeting_.arrivals++ / size() + 1) * size();
    if (meeting_.arrivals == goal)
      job_.changed.notify_all();
    job_.changed.wait(lock, [&] { return meeting_.arrivals >= goal || job_.failed; });
    if (meeting_.arrivals < goal)
      throw PeerFailed();
  }

  Job &job_;
  Meeting &meeting_;
  int rank_;
  std::vector<std::byte> inbox_;
  std::vector<const std::byte *> parts_;
  std::vector<std::unique_ptr<ThreadGroup>> children_;
};

} // namespace

void runOnThreadRanks(int count, const std::function<void(Group &)> &body, int64_t outboxBytes) {
  Job job;
  Meeting meeting(count, outboxBytes);
  std::vector<std::exception_ptr> errors(count);
  auto runRank = [&](int rank) {
    try {
      ThreadGroup group(job, meeting, rank);
      body(group);
    } catch (const PeerFailed &) {
      return;
    } catch (...) {
      errors[rank] = std::current_exception();
      const std::scoped_lock lock(job.mutex);
      job.failed = true;
      job.changed.notify_all();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank)
    threads.emplace_back(runRank, rank);
  threads.clear();
  for (const std::exception_ptr &error : errors)
    if (error)
      std::rethrow_exception(error);
}

} // namespace dtc::test
