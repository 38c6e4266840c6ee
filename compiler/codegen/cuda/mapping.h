// Maps the points of a kernel's loops to blocks and threads.
#pragma once

#include "dialects/kernel/kernel.h"

namespace dtc::codegen::cuda {

inline constexpr int64_t kWarp = 32;

/// One place of a number in mixed radix. Each of its `size` values is a `step` along a loop.
struct Digit {
  size_t loop;
  int64_t size, step;
};

/// Numbers the *patches* of some loops. A patch is the points, `widths` along each loop, that a
/// thread loads and stores with single instructions. The first digit varies fastest.
struct Numbering {
  /// Some may lie outside the loops.
  int64_t patches() const;

  llvm::SmallVector<Digit, 4> digits;
  /// How many threads of a block take consecutive numbers: a power of two.
  int64_t threads = 1;
  /// How many patches a thread has in its registers at once. They are `threads` apart.
  int64_t unrolled = 1;
};

/// The threads that share the sequential loops of a work item are a *team*.
struct Mapping {
  explicit Mapping(kernel::LoopsOp kernel);

  int64_t threads() const { return parallel.threads * summed.threads * sequential.threads; }
  /// How often a thread goes round in one pass. If once, values stay in registers between passes.
  int64_t rounds() const;

  graph::Dims widths;
  Numbering parallel, sequential;
  /// The parallel loops that a kernel.store_sum runs over, which `parallel` then lacks. A block has
  /// all their work items for one of `parallel`, and its teams take them in turns.
  Numbering summed;
  /// Whether a team's threads are next to each other, and not `parallel.threads` apart.
  bool isTeamAdjacent = false;
  /// For one call; 0 in a flat kernel.
  int64_t blocks = 0;
  /// Whether every position and every number of a patch fits in an i32.
  bool isNarrow = false;
  /// How many blocks the assembler must leave registers for on each multiprocessor.
  int64_t residentBlocks = 1;

  /// In a scatter, a warp owns the rows of one of this many interleaved slabs.
  int64_t slabs = 1;
  /// Whether its lanes lie along a loop on which the row does not depend, and not along the rows.
  bool hasColumns = false;
};

/// How many elements along `loop`, up to `most`, one instruction can move for this access.
int64_t alignedWidth(kernel::Strided access, size_t loop, int64_t most,
                     const llvm::DenseMap<mlir::Value, uint64_t> &varying);

} // namespace dtc::codegen::cuda
