// The search sets a limit just below the top of the packing, and takes out the buffers that reach
// above it. Each of those then goes to the offset at which it evicts the least weight, and the
// evicted ones follow in turn. A buffer gains weight each time that it is evicted, which keeps the
// search from going in circles. Once all buffers have an offset, the limit is lowered again.
#include "compiler/buffers/local_search.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

namespace dtc {
namespace {

/// How many neighbours the search may look at in all: about a third of a second's worth.
constexpr int64_t kMostWork = 6'000'000;
constexpr int64_t kNoPlace = -1;

class LocalSearch {
public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a plan must repeat.
  explicit LocalSearch(std::span<const LiveRange> packed)
      : buffers(packed.begin(), packed.end()), neighbours(packed.size()) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      weights.push_back(buffers[i].bytes);
      for (size_t j = 0; j < buffers.size(); ++j)
        if (i != j && buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last)
          neighbours[i].push_back(j);
    }
  }

  /// `buffers` is a valid packing only if this returns true.
  bool fitUnder(int64_t limit) {
    std::deque<size_t> evicted;
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].offset + buffers[i].bytes > limit) {
        buffers[i].offset = kNoPlace;
        evicted.push_back(i);
      }
    }
    for (; !evicted.empty() && work < kMostWork; evicted.pop_front()) {
      LiveRange &buffer = buffers[evicted.front()];
      buffer.offset = cheapestPlace(evicted.front(), limit);
      for (size_t j : neighbours[evicted.front()]) {
        if (LiveRange &other = buffers[j]; other.offset != kNoPlace &&
                                           other.offset < buffer.offset + buffer.bytes &&
                                           buffer.offset < other.offset + other.bytes) {
          other.offset = kNoPlace;
          weights[j] += other.bytes;
          evicted.push_back(j);
        }
      }
    }
    return evicted.empty();
  }

  std::vector<LiveRange> buffers;

private:
  /// One end of the shortest range of offsets that costs least, so that the buffer touches another.
  int64_t cheapestPlace(size_t index, int64_t limit) {
    const int64_t bytes = buffers[index].bytes, highest = limit - bytes;
    // The offsets at which the cost changes, and by how much.
    std::vector<std::pair<int64_t, int64_t>> steps = {{0, 0}, {highest + 1, 0}};
    for (size_t j : neighbours[index]) {
      if (const LiveRange &other = buffers[j]; other.offset != kNoPlace) {
        steps.emplace_back(other.offset - bytes + 1, weights[j]);
        steps.emplace_back(other.offset + other.bytes, -weights[j]);
      }
    }
    work += std::ssize(neighbours[index]) + 1;
    std::ranges::sort(steps);

    std::pair<int64_t, int64_t> least = {std::numeric_limits<int64_t>::max(), 0};
    int64_t cost = 0, start = 0;
    for (size_t i = 0; i + 1 < steps.size(); ++i) {
      cost += steps[i].second;
      const int64_t from = steps[i].first, length = steps[i + 1].first - from;
      if (length > 0 && from >= 0 && from <= highest && std::pair(cost, length) < least) {
        least = {cost, length};
        start = from;
      }
    }
    return random() % 2 == 0 ? start : start + least.second - 1;
  }

  std::vector<std::vector<size_t>> neighbours;
  std::vector<int64_t> weights;
  int64_t work = 0;
  std::minstd_rand random;
};

} // namespace

void lowerByLocalSearch(std::span<LiveRange> buffers, int64_t goal) {
  // Every size is a multiple of this, and so must the limit be for offsets to stay aligned.
  int64_t unit = 0, top = topOf(buffers);
  for (const LiveRange &buffer : buffers)
    unit = std::gcd(unit, buffer.bytes);
  LocalSearch search(buffers);
  const int64_t least = mostLiveBytes(buffers);
  while (top > std::max(goal, least)) {
    top = std::max(least, (top - std::max<int64_t>(top / 100, 1)) / unit * unit);
    if (!search.fitUnder(top))
      return;
    std::ranges::copy(search.buffers, buffers.begin());
  }
}

} // namespace dtc
