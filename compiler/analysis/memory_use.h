// What each op of a fused block reads and writes, and how much memory is live while it does.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Values count as one buffer where buffer assignment will make them one: aliases, a result and the
/// operand that it overwrites, the old and the new value of a state. Each place in offload memory
/// is a buffer too. A buffer is live from the first step that touches it to the last.
struct MemoryUse {
  struct Step {
    /// Null in the first step, which brings the inputs, and the last, which takes the results.
    mlir::Operation *op = nullptr;
    /// Buffers, each named once. One that is written may also be read.
    llvm::SmallVector<int> reads, writes;

    auto touched() const { return llvm::concat<const int>(reads, writes); }
  };

  explicit MemoryUse(mlir::Block &code);

  /// The bytes of temporaries during each step, with those inside its region.
  std::vector<int64_t> liveBytes() const;
  int64_t peakBytes() const { return *llvm::max_element(liveBytes()); }

  /// The ops that do work, in their order.
  std::vector<Step> steps;
  /// Of each buffer; 0 for one that is no temporary of this block.
  std::vector<int64_t> bytes;
  /// By root value.
  llvm::DenseMap<mlir::Value, int> buffers;
};

/// Whether the op's value, a literal included, is in memory before its block runs.
bool isPreset(mlir::Operation *op);

/// The bytes that a collective, a fetch or a stash moves; 0 for other ops.
int64_t transferredBytes(mlir::Operation *op);

/// How far the `live` bytes of a moment may grow for free under `peak`. It is less than `peak`,
/// since an arena that is full at every moment cannot be packed without gaps.
int64_t roomBelow(int64_t peak, int64_t live);

/// The bytes that a program may spend on overlap: `given`, unless that is negative.
int64_t overlapAllowance(graph::ProgramOp program, int64_t given);

} // namespace dtc
