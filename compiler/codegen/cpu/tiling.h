#pragma once

#include "compiler/codegen/cpu/processor.h"
#include "dialects/kernel/kernel.h"

namespace dtc::codegen::cpu {

/// The points that a vector holds: `steps` consecutive ones of one loop and, if the next loop is
/// too short to fill a register, all `packed` points of that for each of them.
struct VectorShape {
  int64_t lanes() const { return steps * packed; }
  bool spans(size_t other) const { return other == loop || (packed > 1 && other == loop + 1); }
  /// Of each lane from the first, for an access with these strides.
  graph::Dims offsetsOf(graph::DimsRef strides) const;

  size_t loop = 0;
  int64_t steps = 1, packed = 1;
};

/// How a kernel's loops map onto vectors and threads.
///
/// The parallel loops are cut into tiles, whose contents never depend on the range that a thread is
/// given; a range only says which tiles are its own.
struct Tiling {
  Tiling(kernel::LoopsOp kernel, const Processor &processor);

  /// Several registers wide, so that they hide each other's latency. Absent if the code is scalar.
  std::optional<VectorShape> vector;
  /// The length of a tile along the vector's loop, if that is parallel.
  int64_t tileLength = 1;
  /// Tiles along each parallel loop.
  graph::Dims tiles;
  /// A scatter's tiles are cut once more, by the rows of its output.
  int64_t slabs = 1;
  /// See Generated in the plan's schema.
  int64_t grain = 1;
};

} // namespace dtc::codegen::cpu
