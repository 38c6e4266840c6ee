// The kernel dialect.
#pragma once

#include "dialects/graph/graph.h"

#include "dialects/kernel/kernel_dialect.h.inc"
#include "dialects/kernel/kernel_enums.h.inc"
#include "dialects/kernel/kernel_interfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/kernel_ops.h.inc"

namespace dtc::kernel {

/// The module's kernels, in the order in which a plan numbers them.
llvm::SmallVector<mlir::Operation *> definitionsOf(mlir::ModuleOp module);

/// How many elements a buffer needs to hold a batch of matrices with this layout.
int64_t reachOf(graph::DimsRef layout, graph::DimsRef batch, int64_t rows, int64_t columns);

} // namespace dtc::kernel
