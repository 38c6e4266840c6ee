// Parts of dimensions: when two are disjoint, and how to mask the tail of one. Sharding and the
// tracking of a batch's rows both stand on this.
#pragma once

#include "dialects/graph/cut.h"

namespace dtc {

using graph::Cut;
using graph::cutThrough;
using graph::tensorOf;

/// The number of a result among the tensors of its op, which `tensorOf` takes.
inline unsigned tensorIndexOf(mlir::OpResult result) {
  return result.getOwner()->getNumOperands() + result.getResultNumber();
}

/// Whether a tensor can be cut along both parts, one within the other or in different dimensions.
bool areDisjoint(graph::DimPart a, graph::DimPart b);

/// Each element's position within `part`, as i64.
graph::Tensor positionsIn(graph::Builder &b, graph::DimsRef shape, graph::DimPart part);

/// `x`, with the identity of `reduction` at the positions of `part` from `limit` on.
graph::Tensor maskFrom(graph::Tensor x, graph::DimPart part, graph::Tensor limit,
                       graph::Reduction reduction);

} // namespace dtc
