// Liveness analysis of a fused block: which buffers each op touches, and how many bytes are live.
#pragma once

#include "compiler/analysis/aliases.h"

#include <memory>

namespace dtc {

/// Values count as one buffer where buffer assignment will make them one: aliases, a result and the
/// operand that it overwrites, and the old and the new value of a state. Each offset in offload
/// memory is a buffer too. A buffer's live range runs from the first step that touches it to the
/// last, and the *time* of a step is its index.
struct BufferLiveness {
  struct Step {
    llvm::ArrayRef<int> writes() const { return llvm::ArrayRef(touched).take_front(numWrites); }

    /// Null in the first step, which brings the inputs, and the last, which takes the results.
    mlir::Operation *op = nullptr;
    /// The buffers that it reads or writes, each named once. Those that it writes come first.
    llvm::SmallVector<int, 6> touched;
    size_t numWrites = 0;
  };

  BufferLiveness(mlir::Block &code, mlir::SymbolTableCollection &symbols);

  int64_t peakBytes() const { return *llvm::max_element(liveBytes); }

  mlir::Block &code;
  /// The ops that do work, in their order.
  std::vector<Step> steps;
  /// The bytes of temporaries during each step, with those inside its region.
  std::vector<int64_t> liveBytes;
  /// The size of each buffer, or 0 for one that is no temporary of this block.
  std::vector<int64_t> bytes;
  /// The buffer of each root value.
  llvm::DenseMap<mlir::Value, int> buffers;
  /// The same analysis of the regions that the steps hold.
  std::vector<std::unique_ptr<BufferLiveness>> regions;
};

/// The bytes that a collective or a swap moves; 0 for other ops.
int64_t transferredBytes(mlir::Operation *op);
/// Whether the program or one of its regions has such an op.
bool hasTransfers(graph::ProgramOp program);

/// How far the `live` bytes of a step may grow for free under `peak`. It is less than `peak`,
/// since an arena that is full at all times cannot be packed without gaps.
int64_t roomBelow(int64_t peak, int64_t live);

/// The bytes that a program may spend on overlap: `given`, unless that is negative.
int64_t overlapAllowance(const BufferLiveness &program, int64_t given);

} // namespace dtc
