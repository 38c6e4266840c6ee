#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace cudasim {

/// A vector clock: for each lane, how many of its tasks come before some point.
class Clock {
public:
  uint64_t of(size_t lane) const { return lane < counts.size() ? counts[lane] : 0; }
  void advance(size_t lane, uint64_t count);
  void merge(const Clock &other);

private:
  std::vector<uint64_t> counts;
};

/// Finds tasks that use the same memory, one of them writing, with no dependency between them.
/// That does not rest on the order in which they happen to run.
class RaceDetector {
public:
  /// The uses that follow are those of the task with this clock, which must outlive them.
  void enter(size_t lane, const Clock &clock);
  /// Throws Fault.
  void use(uint64_t address, uint64_t bytes, bool writes, std::string_view user);
  /// Drops the uses that come before `clock`.
  void forget(const Clock &clock);

private:
  struct Use {
    uint64_t begin, end;
    bool writes;
  };
  struct Footprint {
    uint64_t count;
    std::string user;
    std::vector<Use> uses;
  };

  /// For each lane, in the order of its tasks.
  std::vector<std::deque<Footprint>> history;
  size_t currentLane = 0;
  const Clock *currentClock = nullptr;
};

} // namespace cudasim
