// Parts of dimensions: how one carries through an op, and how to mask its tail. Sharding and the
// tracking of a batch's rows both stand on this.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// One way to cut all the tensors of an op in step.
struct Cut {
  /// For each operand, then each result; nothing for those that stay whole.
  llvm::SmallVector<std::optional<graph::DimPart>, 3> parts;
  /// Set if results that stay whole are terms of this reduction.
  std::optional<graph::Reduction> reduction;
  /// See graph::Factor.
  bool isLookedUp = false;
};

/// Numbers operands first, and results after them.
mlir::Value tensorOf(mlir::Operation *op, unsigned tensor);

/// The cut of `op` in which the given tensor has `part`, if the op's factors allow one.
std::optional<Cut> cutThrough(mlir::Operation *op, unsigned tensor, graph::DimPart part,
                              bool withLookups = false);

/// Whether a tensor can be cut along both parts, one within the other or in different dimensions.
bool areDisjoint(graph::DimPart a, graph::DimPart b);

/// Each element's position within `part`, as i64.
graph::Tensor positionsIn(graph::Builder &b, graph::DimsRef shape, graph::DimPart part);

/// `x`, with the identity of `reduction` at the positions of `part` from `limit` on.
graph::Tensor maskFrom(graph::Tensor x, graph::DimPart part, graph::Tensor limit,
                       graph::Reduction reduction);

} // namespace dtc
