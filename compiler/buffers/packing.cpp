// Packing is NP-hard, but almost always comes close to the most bytes that are live at once. Blocks
// are placed one by one, and those that end up too high go earlier in the next attempt.
#include "compiler/buffers/packing.h"

#include "compiler/buffers/squeeze.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <vector>

namespace dtc {
namespace {

/// Closer than this to the bound is not worth another attempt.
constexpr double kGoodEnough = 1.005;
constexpr int64_t kMostAttempts = 120;
/// How many pairs of blocks all attempts together may compare: about a fifth of a second's worth.
constexpr int64_t kMostComparisons = 200'000'000;
/// A packing that stays this far from the bound is worth the time of a search.
constexpr double kWorthSqueezing = 1.03;

/// `placed` is in the order of offsets. With `isTight` the smallest gap is taken, else the lowest.
int64_t findGap(const std::vector<Lifetime> &placed, const Lifetime &block, bool isTight) {
  int64_t end = 0, best = -1, bestSize = std::numeric_limits<int64_t>::max();
  for (const Lifetime &other : placed) {
    if (other.last < block.first || block.last < other.first)
      continue;
    if (int64_t gap = other.offset - end; gap >= block.bytes && gap < bestSize) {
      if (!isTight)
        return end;
      best = end;
      bestSize = gap;
    }
    end = std::max(end, other.offset + other.bytes);
  }
  return best >= 0 ? best : end;
}

void put(Lifetime &block, std::vector<Lifetime> &placed, bool isTight) {
  block.offset = findGap(placed, block, isTight);
  placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Lifetime::offset), block);
}

/// Places the most urgent blocks first. Returns the bytes that all need.
int64_t place(std::span<Lifetime> blocks, const std::vector<double> &urgencies, bool isTight) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return urgencies[i]; });
  std::vector<Lifetime> placed;
  int64_t total = 0;
  for (size_t i : order) {
    Lifetime &block = blocks[i];
    put(block, placed, isTight);
    total = std::max(total, block.offset + block.bytes);
  }
  return total;
}

/// The first urgency of a block, in each line of attempts.
double firstUrgency(const Lifetime &block, size_t line) {
  auto bytes = static_cast<double>(block.bytes);
  auto length = static_cast<double>(block.last - block.first + 1);
  return line == 0 ? bytes : line == 1 ? bytes * length : length;
}

/// Squeezes the large blocks, and puts the small ones back into the gaps. Returns the bytes needed.
int64_t squeezeLarge(std::span<Lifetime> blocks, int64_t goal) {
  constexpr int64_t kSmallShare = 2000;
  auto isLarge = [&](const Lifetime &block) { return block.bytes > goal / kSmallShare; };
  std::vector<Lifetime> placed;
  std::ranges::copy_if(blocks, std::back_inserter(placed), isLarge);
  squeeze(placed, goal);
  auto squeezed = placed.begin();
  for (Lifetime &block : blocks)
    if (isLarge(block))
      block = *squeezed++;
  std::ranges::sort(placed, {}, &Lifetime::offset);
  int64_t total = 0;
  for (Lifetime &block : blocks) {
    if (!isLarge(block))
      put(block, placed, /*isTight=*/true);
    total = std::max(total, block.offset + block.bytes);
  }
  return total;
}

} // namespace

int64_t pack(std::span<Lifetime> blocks) {
  constexpr size_t kLines = 3;
  std::vector<std::vector<double>> lines(kLines);
  for (size_t line = 0; line < kLines; ++line)
    for (const Lifetime &block : blocks)
      lines[line].push_back(firstUrgency(block, line));

  const int64_t count = std::ssize(blocks), bound = mostLiveBytes(blocks);
  const auto goal = static_cast<int64_t>(static_cast<double>(bound) * kGoodEnough);
  const int64_t attempts =
      std::clamp<int64_t>(2 * kMostComparisons / (count * count + 1), kLines, kMostAttempts);
  std::vector<Lifetime> trial(blocks.begin(), blocks.end());
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int64_t attempt = 0; attempt < attempts && best > goal; ++attempt) {
    std::vector<double> &urgencies = lines[attempt % kLines];
    if (int64_t total = place(trial, urgencies, /*isTight=*/attempt == 0); total < best) {
      best = total;
      std::ranges::copy(trial, blocks.begin());
    }
    for (size_t i = 0; i < trial.size(); ++i)
      if (trial[i].offset + trial[i].bytes > goal)
        urgencies[i] *= 2;
  }
  if (const auto fair = static_cast<int64_t>(static_cast<double>(bound) * kWorthSqueezing);
      best > fair) {
    trial.assign(blocks.begin(), blocks.end());
    if (int64_t total = squeezeLarge(trial, fair); total < best) {
      best = total;
      std::ranges::copy(trial, blocks.begin());
    }
  }
  return best;
}

int64_t mostLiveBytes(std::span<const Lifetime> blocks) {
  std::map<int64_t, int64_t> changes;
  for (const Lifetime &block : blocks) {
    changes[block.first] += block.bytes;
    changes[block.last + 1] -= block.bytes;
  }
  int64_t live = 0, most = 0;
  for (auto [moment, change] : changes) {
    live += change;
    most = std::max(most, live);
  }
  return most;
}

} // namespace dtc
