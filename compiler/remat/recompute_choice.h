// Weighs the bytes that keeping an activation takes against the work of computing it again.
#pragma once

#include "compiler/remat/segments.h"

namespace dtc {

/// At level 0 only cheap ops are worth recomputing. As the level rises, a byte is worth ever more
/// FLOPs of products, in the early segments first, until at 1 everything is recomputed.
/// Those of `ops` that the users for which `isBackward` holds had best compute again, in their
/// order. The other results that they need are kept. A byte is worth `flopsPerByte`; at 0, no
/// product is chosen. The argument of a region never is.
llvm::SmallVector<mlir::Operation *>
chooseRecomputed(llvm::ArrayRef<mlir::Operation *> ops, double flopsPerByte,
                 llvm::function_ref<bool(mlir::Operation *)> isBackward);

class RecomputeCosts {
public:
  /// For each segment, the ops that only the segment itself and the backward pass use.
  RecomputeCosts(llvm::SmallVector<llvm::ArrayRef<mlir::Operation *>> candidates, double level);

  /// Those candidates of a segment that are worth recomputing, in their order.
  llvm::SmallVector<mlir::Operation *> choose(size_t segment) const;

private:
  llvm::SmallVector<llvm::ArrayRef<mlir::Operation *>> candidates;
  double level;
  /// What a byte is worth in the first segment.
  double flopsPerByte = 0;
};

} // namespace dtc
