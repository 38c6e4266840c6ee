#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// A unit attribute of a graph.scatter whose indices hardly repeat, such as those of a permutation.
/// It only spares work: `split-scatters` leaves that op whole.
inline constexpr llvm::StringLiteral kDistinctIndices = "distinct";

} // namespace dtc::graph
