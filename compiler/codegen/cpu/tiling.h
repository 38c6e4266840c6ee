#pragma once

#include "compiler/codegen/cpu/processor.h"
#include "dialects/kernel/kernel.h"

namespace dtc::codegen::cpu {

/// How a kernel's loops map onto vectors and threads.
///
/// One loop runs `lanes` points at a time. The parallel loops are cut into tiles, whose contents
/// never depend on the range that a thread is given; a range only says which tiles are its own.
struct Tiling {
  Tiling(kernel::LoopsOp kernel, const Processor &processor);

  /// Absent if the code is scalar.
  std::optional<size_t> vectorLoop;
  /// Several registers wide, so that they hide each other's latency.
  int64_t lanes = 1;
  /// The length of a tile along the vector loop, if that is parallel; 1 along the others.
  int64_t tileLength = 1;
  /// Tiles along each parallel loop.
  graph::Dims tiles;
  /// A scatter's tiles are cut once more, by the rows of its output.
  int64_t slabs = 1;
  /// See Generated in the plan's schema.
  int64_t grain = 1;
};

} // namespace dtc::codegen::cpu
