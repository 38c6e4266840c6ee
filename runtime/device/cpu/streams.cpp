#include "runtime/device/cpu/streams.h"

#include <algorithm>

namespace dtc::cpu {

Streams::~Streams() {
  abandon();
  const Lock lock(mutex_);
  isStopping_ = true;
  for (Lane &lane : lanes_)
    lane.wakeUp.notify_one();
}

void Streams::enqueue(fb::Stream stream, std::function<void()> work) {
  if (stream == fb::Stream::Compute) {
    takeOver(stream);
    return work();
  }
  const auto index = static_cast<size_t>(stream);
  Lane &lane = lanes_[index];
  const Lock lock(mutex_);
  if (lane.next == lane.jobs.size()) {
    lane.jobs.clear();
    lane.next = 0;
  }
  lane.jobs.push_back({lane.clock, std::move(work)});
  ++lane.clock[index];
}

void Streams::signal(int event, fb::Stream stream) { events_[event] = laneOf(stream).clock; }

void Streams::wait(int event, fb::Stream stream) {
  const Clock &signalled = events_[event];
  if (stream == fb::Stream::Compute)
    return await(signalled);
  Clock &clock = laneOf(stream).clock;
  for (size_t i = 0; i < kStreams; ++i)
    clock[i] = std::max(clock[i], signalled[i]);
}

void Streams::takeOver(fb::Stream stream) {
  await(laneOf(stream).clock);
  const Lock lock(mutex_);
  wakeReadyLanes();
}

void Streams::join() {
  Clock all{};
  for (size_t i = 0; i < kStreams; ++i)
    all[i] = lanes_[i].clock[i];
  await(all);
}

void Streams::abandon() {
  Lock lock(mutex_);
  for (Lane &lane : lanes_)
    lane.next = lane.jobs.size();
  progress_.wait(lock, [&] { return std::ranges::none_of(lanes_, &Lane::isRunning); });
  for (size_t i = 0; i < kStreams; ++i)
    done_[i] = lanes_[i].clock[i];
}

bool Streams::hasReached(const Clock &clock) const {
  return std::ranges::equal(done_, clock, std::greater_equal());
}

bool Streams::isReady(const Lane &lane) const {
  return !failure_ && !lane.isRunning && lane.next < lane.jobs.size() &&
         hasReached(lane.jobs[lane.next].after);
}

void Streams::wakeReadyLanes() {
  for (size_t i = 0; i < kStreams; ++i) {
    if (!isReady(lanes_[i]))
      continue;
    if (lanes_[i].thread.joinable())
      lanes_[i].wakeUp.notify_one();
    else
      lanes_[i].thread = std::jthread([this, i] { serve(i); });
  }
}

void Streams::runNext(size_t stream, Lock &lock) {
  Lane &lane = lanes_[stream];
  const Job job = std::move(lane.jobs[lane.next++]);
  lane.isRunning = true;
  try {
    wakeReadyLanes();
    lock.unlock();
    job.work();
    lock.lock();
  } catch (...) {
    if (!lock)
      lock.lock();
    if (!failure_)
      failure_ = std::current_exception();
  }
  lane.isRunning = false;
  ++done_[stream];
  progress_.notify_one();
}

void Streams::serve(size_t stream) {
  Lock lock(mutex_);
  while (!isStopping_) {
    if (isReady(lanes_[stream])) {
      runNext(stream, lock);
      continue;
    }
    // A lane that has no thread yet gets one from the caller, or is run by it.
    for (Lane &other : lanes_)
      if (isReady(other))
        other.wakeUp.notify_one();
    lanes_[stream].wakeUp.wait(lock);
  }
}

void Streams::await(const Clock &clock) {
  Lock lock(mutex_);
  while (!failure_ && !hasReached(clock)) {
    size_t own = 0;
    while (own < kStreams && !(done_[own] < clock[own] && isReady(lanes_[own])))
      ++own;
    if (own < kStreams) {
      runNext(own, lock);
    } else {
      wakeReadyLanes();
      progress_.wait(lock);
    }
  }
  if (failure_)
    std::rethrow_exception(failure_);
}

} // namespace dtc::cpu
