// Packing is NP-hard, but a greedy method almost always comes close to the lower bound, which is
// the most bytes that are live at once. Buffers are placed one by one in order of priority, each in
// a gap that is free throughout its live range. The first attempt takes the largest first:
//
//     buffer   bytes   live   offset
//     a        3       0-0    0
//     d        3       2-2    0         It is never live together with a.
//     b        2       0-1    3         Above a.
//     c        2       1-2    5         Above d and b.
//
// That needs 7 bytes, and the bound is 5. So further attempts follow, with other priorities, and a
// buffer that ended up too high has its priority doubled. The order c, a, d, b gives the offsets 0,
// 0, 2 and 3, and so reaches the bound. If no attempt comes close, a local search takes over.
#include "compiler/buffers/packing.h"

#include "compiler/buffers/local_search.h"
#include "compiler/buffers/occupancy.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

namespace dtc {
namespace {

using Fit = Occupancy::Fit;

/// A packing within this factor of the bound is not worth another attempt.
constexpr double kGoodEnough = 1.005;
constexpr int64_t kMostAttempts = 120;
/// The attempts times the pairs of buffers stay below this, so a large program gets few attempts.
constexpr int64_t kMostPairs = 200'000'000;
/// A packing that stays beyond this factor of the bound is worth the time of a local search.
constexpr double kWorthSearching = 1.03;
/// Attempts take turns at ordering by size, by size times duration, and by duration.
constexpr size_t kOrderings = 3;

double firstPriority(const LiveRange &buffer, size_t ordering) {
  auto bytes = static_cast<double>(buffer.bytes);
  auto duration = static_cast<double>(buffer.last - buffer.first + 1);
  return ordering == 0 ? bytes : ordering == 1 ? bytes * duration : duration;
}

void place(LiveRange &buffer, Occupancy &occupancy, Fit fit) {
  buffer.offset = occupancy.findGap(buffer, fit);
  occupancy.add(buffer);
}

/// Places the buffers of the highest priority first.
void placeAll(std::span<LiveRange> buffers, const std::vector<double> &priorities, Fit fit) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return priorities[i]; });
  Occupancy occupancy(buffers);
  for (size_t i : order)
    place(buffers[i], occupancy, fit);
}

/// Searches for a lower packing of the large buffers, and puts the small ones back into its gaps.
void searchAmongLarge(std::span<LiveRange> buffers, int64_t goal) {
  constexpr int64_t kSmallShare = 2000;
  auto isLarge = [&](const LiveRange &buffer) { return buffer.bytes > goal / kSmallShare; };
  std::vector<LiveRange> large;
  std::ranges::copy_if(buffers, std::back_inserter(large), isLarge);
  lowerByLocalSearch(large, goal);
  Occupancy occupancy(buffers);
  auto moved = large.begin();
  for (LiveRange &buffer : buffers)
    if (isLarge(buffer))
      occupancy.add(buffer = *moved++);
  for (LiveRange &buffer : buffers)
    if (!isLarge(buffer))
      place(buffer, occupancy, Fit::Smallest);
}

} // namespace

int64_t pack(std::span<LiveRange> buffers) {
  std::vector<std::vector<double>> orderings(kOrderings);
  for (size_t ordering = 0; ordering < kOrderings; ++ordering)
    for (const LiveRange &buffer : buffers)
      orderings[ordering].push_back(firstPriority(buffer, ordering));

  std::vector<LiveRange> trial(buffers.begin(), buffers.end());
  int64_t best = std::numeric_limits<int64_t>::max();
  auto keepIfLower = [&] {
    if (const int64_t top = topOf(trial); top < best) {
      best = top;
      std::ranges::copy(trial, buffers.begin());
    }
  };
  const int64_t count = std::ssize(buffers), bound = mostLiveBytes(buffers);
  const auto goal = static_cast<int64_t>(static_cast<double>(bound) * kGoodEnough);
  const int64_t attempts =
      std::clamp<int64_t>(2 * kMostPairs / (count * count + 1), kOrderings, kMostAttempts);
  for (int64_t attempt = 0; attempt < attempts && best > goal; ++attempt) {
    std::vector<double> &priorities = orderings[attempt % kOrderings];
    placeAll(trial, priorities, attempt == 0 ? Fit::Smallest : Fit::Lowest);
    keepIfLower();
    for (size_t i = 0; i < trial.size(); ++i)
      if (trial[i].offset + trial[i].bytes > goal)
        priorities[i] *= 2;
  }
  if (const auto fair = static_cast<int64_t>(static_cast<double>(bound) * kWorthSearching);
      best > fair) {
    trial.assign(buffers.begin(), buffers.end());
    searchAmongLarge(trial, fair);
    keepIfLower();
  }
  return best;
}

int64_t topOf(std::span<const LiveRange> buffers) {
  int64_t top = 0;
  for (const LiveRange &buffer : buffers)
    top = std::max(top, buffer.offset + buffer.bytes);
  return top;
}

int64_t mostLiveBytes(std::span<const LiveRange> buffers) {
  std::vector<int64_t> changes;
  for (const LiveRange &buffer : buffers) {
    changes.resize(std::max<size_t>(changes.size(), buffer.last + 2));
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  int64_t live = 0, most = 0;
  for (int64_t change : changes)
    most = std::max(most, live += change);
  return most;
}

} // namespace dtc
