// Which bytes are taken at which times, while buffers are placed one by one.
#pragma once

#include "compiler/buffers/packing.h"

#include <vector>

namespace dtc {

/// A segment tree over time. Each node stands for a range of times, and knows which bytes are taken
/// during all of it and which during some of it. Neighbouring bytes merge into one extent, so a
/// query sees only a few extents however many buffers are live.
class Occupancy {
public:
  enum class Fit : uint8_t { Lowest, Smallest };

  /// No live range may reach past the last of `all`.
  explicit Occupancy(std::span<const LiveRange> all);

  /// The offset of a gap that holds the buffer throughout its live range. If there is none, it is
  /// the offset above all buffers that are live with it.
  int64_t findGap(const LiveRange &buffer, Fit fit);
  /// Takes the bytes at the buffer's offset for its live range.
  void add(const LiveRange &buffer);

private:
  struct Extent {
    int64_t begin, end;
  };
  /// Ascending, and with a gap between any two.
  using Extents = std::vector<Extent>;

  struct Node {
    /// `always` leaves out what an ancestor's has, and `sometimes` includes `always`.
    Extents always, sometimes;
  };

  /// Calls `action(node, isCovered)` for the fewest nodes that together cover the live range, and
  /// for their ancestors.
  template <typename Action>
  void visit(const LiveRange &buffer, Action &action, size_t node, int64_t first, int64_t last);
  static void insert(Extents &extents, Extent added);

  int64_t lastTime = 0;
  /// The root is node 1, and the children of node i are 2i and 2i + 1.
  std::vector<Node> nodes;
  /// These are kept between queries only for their memory.
  std::vector<Extent> taken, merged;
};

} // namespace dtc
