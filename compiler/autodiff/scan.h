// The gradient of a graph.scan.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// As `vjp`. The users of `scan` move to a new one before it, which also stacks what the backward
/// pass needs. The old one stays behind, unused.
llvm::SmallVector<mlir::Value> differentiateScan(graph::Builder &b, graph::ScanOp scan,
                                                 llvm::ArrayRef<mlir::Value> cotangents,
                                                 llvm::ArrayRef<bool> wanted);

} // namespace dtc
