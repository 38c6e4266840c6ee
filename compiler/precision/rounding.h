// Decides what mixed precision rounds to 16 bits.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

struct Rounding {
  /// In each program's order.
  llvm::SmallVector<graph::Product> products;
  /// Activations of a convolutional network: its residual sums, and what its pools read.
  llvm::SmallVector<graph::MapOp> images;
  /// The parameters that the model reads in 16 bits.
  llvm::SetVector<mlir::StringAttr> weights;
  /// Values that a rounding error would spoil, such as angles.
  llvm::DenseSet<mlir::Value> exact;
};

/// `keep` holds globs over the modules to leave alone.
Rounding chooseRounding(mlir::ModuleOp module, llvm::ArrayRef<std::string> keep);

} // namespace dtc
