// Under a ceiling just below the top, each block that lacks a place takes the one where it evicts
// the least weight. A block weighs more each time it is evicted, which keeps the search from
// circling.
#include "compiler/buffers/squeeze.h"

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

class Squeezer {
public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a plan must repeat.
  explicit Squeezer(std::span<const Lifetime> packed)
      : blocks(packed.begin(), packed.end()), neighbours(packed.size()) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      weights.push_back(blocks[i].bytes);
      for (size_t j = 0; j < blocks.size(); ++j)
        if (i != j && blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last)
          neighbours[i].push_back(j);
    }
  }

  /// `blocks` is a valid packing only if this returns true.
  bool fitUnder(int64_t ceiling) {
    std::deque<size_t> evicted;
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (blocks[i].offset + blocks[i].bytes > ceiling) {
        blocks[i].offset = kNoPlace;
        evicted.push_back(i);
      }
    }
    for (; !evicted.empty() && work < kMostWork; evicted.pop_front()) {
      Lifetime &block = blocks[evicted.front()];
      block.offset = cheapestPlace(evicted.front(), ceiling);
      for (size_t j : neighbours[evicted.front()]) {
        if (Lifetime &other = blocks[j]; other.offset != kNoPlace &&
                                         other.offset < block.offset + block.bytes &&
                                         block.offset < other.offset + other.bytes) {
          other.offset = kNoPlace;
          weights[j] += other.bytes;
          evicted.push_back(j);
        }
      }
    }
    return evicted.empty();
  }

  std::vector<Lifetime> blocks;

private:
  /// One end of the shortest range of offsets that costs least, so that the block touches another.
  int64_t cheapestPlace(size_t index, int64_t ceiling) {
    const int64_t bytes = blocks[index].bytes, highest = ceiling - bytes;
    // The offsets at which the cost changes, and by how much.
    std::vector<std::pair<int64_t, int64_t>> steps = {{0, 0}, {highest + 1, 0}};
    for (size_t j : neighbours[index]) {
      if (const Lifetime &other = blocks[j]; other.offset != kNoPlace) {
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

void squeeze(std::span<Lifetime> blocks, int64_t goal) {
  // Every size is a multiple of this, and so must the ceiling be for offsets to stay aligned.
  int64_t unit = 0, top = 0;
  for (const Lifetime &block : blocks) {
    unit = std::gcd(unit, block.bytes);
    top = std::max(top, block.offset + block.bytes);
  }
  Squeezer squeezer(blocks);
  const int64_t least = mostLiveBytes(blocks);
  while (top > std::max(goal, least)) {
    top = std::max(least, (top - std::max<int64_t>(top / 100, 1)) / unit * unit);
    if (!squeezer.fitUnder(top))
      return;
    std::ranges::copy(squeezer.blocks, blocks.begin());
  }
}

} // namespace dtc
