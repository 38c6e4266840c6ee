#include "compiler/buffers/occupancy.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace dtc {

Occupancy::Occupancy(std::span<const LiveRange> all) {
  for (const LiveRange &buffer : all)
    lastTime = std::max(lastTime, buffer.last);
  nodes.resize(2 * std::bit_ceil(static_cast<size_t>(lastTime) + 1));
}

template <typename Action>
void Occupancy::visit(const LiveRange &buffer, Action &action, size_t node, int64_t first,
                      int64_t last) {
  const bool isCovered = buffer.first <= first && last <= buffer.last;
  action(nodes[node], isCovered);
  if (isCovered)
    return;
  const int64_t middle = (first + last) / 2;
  if (buffer.first <= middle)
    visit(buffer, action, 2 * node, first, middle);
  if (buffer.last > middle)
    visit(buffer, action, 2 * node + 1, middle + 1, last);
}

int64_t Occupancy::findGap(const LiveRange &buffer, Fit fit) {
  taken.clear();
  auto collect = [&](const Node &node, bool isCovered) {
    const Extents &extents = isCovered ? node.sometimes : node.always;
    if (extents.empty())
      return;
    merged.resize(taken.size() + extents.size());
    std::merge(taken.begin(), taken.end(), extents.begin(), extents.end(), merged.begin(),
               [](Extent a, Extent b) { return a.begin < b.begin; });
    taken.clear();
    // A gap that is too small for the buffer might as well be taken.
    for (const Extent &extent : merged)
      if (taken.empty() || extent.begin - taken.back().end >= buffer.bytes)
        taken.push_back(extent);
      else
        taken.back().end = std::max(taken.back().end, extent.end);
  };
  visit(buffer, collect, 1, 0, lastTime);

  int64_t top = 0, best = -1, bestSize = std::numeric_limits<int64_t>::max();
  for (const Extent &extent : taken) {
    if (const int64_t gap = extent.begin - top; gap >= buffer.bytes && gap < bestSize) {
      if (fit == Fit::Lowest)
        return top;
      best = top;
      bestSize = gap;
    }
    top = extent.end;
  }
  return best >= 0 ? best : top;
}

void Occupancy::add(const LiveRange &buffer) {
  const Extent extent = {buffer.offset, buffer.offset + buffer.bytes};
  auto mark = [&](Node &node, bool isCovered) {
    insert(node.sometimes, extent);
    if (isCovered)
      insert(node.always, extent);
  };
  visit(buffer, mark, 1, 0, lastTime);
}

void Occupancy::insert(Extents &extents, Extent added) {
  const auto first = std::ranges::lower_bound(extents, added.begin, {}, &Extent::end);
  auto end = first;
  for (; end != extents.end() && end->begin <= added.end; ++end)
    added = {std::min(added.begin, end->begin), std::max(added.end, end->end)};
  if (first == end) {
    extents.insert(first, added);
    return;
  }
  *first = added;
  extents.erase(first + 1, end);
}

} // namespace dtc
