// Primitives in terms of simpler ones, which every target already has kernels for.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// Whether the product is worth a library call: not f64, and no side of length 1.
bool isMatrixProduct(graph::DotOp op);

/// Lets a product round its own f32 result, if that is only cast to the operands' type.
void absorbNarrowing(graph::Product product);

/// Keeps `x` in memory, so that nothing is fused across it.
inline graph::Tensor settle(graph::Tensor x) {
  return x.wrap(graph::BarrierOp::create(x.builder(), x.type(), x, /*tag=*/0));
}

graph::Tensor expand(graph::ConvolveOp op, graph::Builder &b);
graph::Tensor expand(graph::CumsumOp op, graph::Builder &b);
graph::Tensor expand(graph::ArgsortOp op, graph::Builder &b);

} // namespace dtc::fusion
