// How a part of a dimension carries through an op, by the op's factors.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// One way to cut all the tensors of an op in step.
struct Cut {
  /// For each operand, then each result; nothing for those that stay whole.
  llvm::SmallVector<std::optional<DimPart>, 3> parts;
  /// Set if results that stay whole are terms of this reduction.
  std::optional<Reduction> reduction;
  /// See Factor.
  bool isLookedUp = false;
};

/// Numbers operands first, and results after them.
mlir::Value tensorOf(mlir::Operation *op, unsigned tensor);

/// The cut of `op` in which the given tensor has `part`, if the op's factors allow one.
std::optional<Cut> cutThrough(mlir::Operation *op, unsigned tensor, DimPart part,
                              bool withLookups = false);

} // namespace dtc::graph
