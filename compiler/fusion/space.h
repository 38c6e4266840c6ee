// Positions in tensors as linear functions of loop indices. Following a position through a reshape
// takes a division, which stays linear if the loops are cut where the tensor's dimensions are.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

using graph::Dims;
using graph::DimsRef;

/// A constant plus a multiple of each variable of a Space.
struct Index {
  Index(int64_t constant = 0) : constant(constant) {}

  int64_t multipleOf(size_t variable) const {
    return variable < multiples.size() ? multiples[variable] : 0;
  }
  friend Index operator+(Index sum, const Index &term);
  friend Index operator*(Index product, int64_t factor);
  bool operator==(const Index &other) const;

  int64_t constant;
  Dims multiples;
};

/// An element of a tensor, as its index under any shape with as many elements.
struct Position {
  /// The row-major position.
  Index flatten() const;

  Dims shape;
  llvm::SmallVector<Index, 4> indices;
};

struct Division {
  Index quotient, remainder;
};

/// A nest of loops that runs over some axes, and further variables that a kernel computes.
///
/// Each axis starts as one loop. A division that would be linear if a loop were cut in two notes
/// that, and gives nonsense; the caller goes on regardless, and starts again if `refine` says so.
class Space {
public:
  /// Divides an index where no cut of the loops helps.
  using Fallback = llvm::function_ref<Division(const Index &, int64_t)>;

  explicit Space(DimsRef axisSizes);

  /// Makes the cut that was asked for, if any, and forgets the computed variables.
  bool refine();

  size_t numLoops() const { return axes.size(); }
  DimsRef loopSizes() const { return DimsRef(sizes).take_front(numLoops()); }
  int64_t axisOf(size_t loop) const { return axes[loop]; }
  /// The element that the loops are at, in a tensor whose dimensions are the given axes.
  Position at(DimsRef whichAxes) const;
  /// A new variable in [0, size).
  Index addVariable(int64_t size);

  /// The least and the greatest value.
  std::pair<int64_t, int64_t> boundsOf(const Index &index) const;
  /// Rounds down.
  Division divide(const Index &index, int64_t divisor, Fallback fallback);
  /// The same element, under another shape.
  Position reshape(const Position &position, DimsRef shape, Fallback fallback);
  /// The element of a view's operand that lies at `position` of its result.
  Position sourceOf(graph::View view, const Position &position, Fallback fallback);

private:
  struct Cut {
    size_t loop;
    int64_t innerSize;
  };

  Index variable(size_t number) const;

  /// Of the loops, outermost first, and then of the computed variables.
  Dims sizes;
  /// The axis of each loop.
  Dims axes;
  std::optional<Cut> wanted;
};

} // namespace dtc::fusion
