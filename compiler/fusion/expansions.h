// Primitives in terms of simpler ones, which every target already has kernels for.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// Keeps `x` in memory, so that nothing is fused across it.
inline graph::Tensor materialize(graph::Tensor x) {
  return x.wrap(graph::BarrierOp::create(x.builder(), x.type(), x, /*tag=*/0));
}

graph::Tensor expand(graph::ConvolveOp op, graph::Builder &b);
graph::Tensor expand(graph::CumsumOp op, graph::Builder &b);
graph::Tensor expand(graph::ArgsortOp op, graph::Builder &b);

} // namespace dtc::fusion
