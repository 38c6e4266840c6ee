// What the passes that give products to libraries share.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// Whether the product is worth a library call: not f64, and no side of length 1.
bool isMatrixProduct(graph::DotOp op);

/// Lets a product round its own f32 result, if that is only cast to the operands' type.
void absorbNarrowing(graph::Product product);

} // namespace dtc::fusion
