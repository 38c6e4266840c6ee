// Weighs the bytes that keeping an activation takes against the work of computing it again.
#pragma once

#include "compiler/remat/segments.h"

namespace dtc {

/// Of the `candidates`, each of which only its own segment and the backward pass use, the ops that
/// are worth recomputing. At level 0 those are cheap ones. As it rises, a byte is worth ever more
/// FLOPs of products, in the early segments first, until at 1 all are taken.
llvm::DenseSet<mlir::Operation *> chooseByCost(llvm::ArrayRef<mlir::Operation *> candidates,
                                               const Segments &segments, double level);

} // namespace dtc
