#include "test/cuda-sim/device/races.h"

#include "test/cuda-sim/device/errors.h"

namespace cudasim {

void Clock::advance(size_t lane, uint64_t count) {
  counts.resize(std::max(counts.size(), lane + 1));
  counts[lane] = std::max(counts[lane], count);
}

void Clock::merge(const Clock &other) {
  for (size_t lane = other.counts.size(); lane-- > 0;)
    advance(lane, other.counts[lane]);
}

void RaceDetector::enter(size_t lane, const Clock &clock) {
  history.resize(std::max(history.size(), lane + 1));
  currentLane = lane;
  currentClock = &clock;
}

void RaceDetector::use(uint64_t address, uint64_t bytes, bool writes, std::string_view user) {
  Use use{address, address + bytes, writes};
  for (size_t lane = 0; lane < history.size(); ++lane)
    for (auto other = history[lane].rbegin();
         other != history[lane].rend() && other->count > currentClock->of(lane); ++other)
      for (const Use &earlier : other->uses)
        if ((writes || earlier.writes) && use.begin < earlier.end && earlier.begin < use.end)
          throw Fault(Fault::Trap,
                      "streams race at {:#x}: no event orders {}, which {}, and {}, which {}",
                      std::max(use.begin, earlier.begin), other->user,
                      earlier.writes ? "writes" : "reads", user, writes ? "writes" : "reads");
  std::deque<Footprint> &own = history[currentLane];
  if (own.empty() || own.back().count != currentClock->of(currentLane))
    own.push_back({currentClock->of(currentLane), std::string(user)});
  own.back().uses.push_back(use);
}

void RaceDetector::forget(const Clock &clock) {
  for (size_t lane = 0; lane < history.size(); ++lane)
    while (!history[lane].empty() && history[lane].front().count <= clock.of(lane))
      history[lane].pop_front();
}

} // namespace cudasim
