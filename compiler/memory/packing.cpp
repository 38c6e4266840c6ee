#include "compiler/memory/packing.h"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

namespace dtc {
namespace {

/// `placed` is in the order of offsets.
int64_t tightestGap(const std::vector<Lifetime> &placed, const Lifetime &block) {
  int64_t end = 0, best = -1, bestSize = std::numeric_limits<int64_t>::max();
  for (const Lifetime &other : placed) {
    if (other.last < block.first || block.last < other.first)
      continue;
    if (int64_t gap = other.offset - end; gap >= block.bytes && gap < bestSize) {
      best = end;
      bestSize = gap;
    }
    end = std::max(end, other.offset + other.bytes);
  }
  return best >= 0 ? best : end;
}

} // namespace

int64_t pack(std::span<Lifetime> blocks) {
  std::vector<Lifetime *> order;
  for (Lifetime &block : blocks)
    order.push_back(&block);
  std::ranges::stable_sort(order, std::greater(), &Lifetime::bytes);

  std::vector<Lifetime> placed;
  int64_t total = 0;
  for (Lifetime *block : order) {
    block->offset = tightestGap(placed, *block);
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Lifetime::offset), *block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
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
