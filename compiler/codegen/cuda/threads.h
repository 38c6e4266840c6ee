// What threads know of each other: the ops of the gpu and NVVM dialects that kernels use.
#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen::cuda {

inline constexpr unsigned kGlobalMemory = 1, kSharedMemory = 3;

/// Loads what kernels are written in, and what they are lowered to.
void registerDialects(mlir::DialectRegistry &registry);
/// Leaves only the LLVM and NVVM dialects.
mlir::LogicalResult lowerToNvvm(mlir::ModuleOp module);

/// Makes a function the entry of a kernel whose blocks have exactly that many threads, and of which
/// a multiprocessor must have the registers for `residentBlocks` at once.
void markEntry(mlir::Operation *function, int64_t threads, int64_t residentBlocks);
/// These two are i32.
Lanes threadIndex(Builder &b);
Lanes blockIndex(Builder &b);

/// Waits for all the threads of the block, and makes their stores visible.
void barrier(Builder &b);
/// The `x` of the lane whose number differs in `bit`. The whole warp must take part.
Lanes exchange(Lanes x, int64_t bit);
/// An i32 with each lane's `condition` in its bit. The whole warp must take part.
Lanes ballot(Lanes condition);

} // namespace dtc::codegen::cuda
