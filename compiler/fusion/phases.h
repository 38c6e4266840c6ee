// Fusion keeps the phases of a step apart, so that no kernel of the forward pass waits for a
// gradient.
#pragma once

#include "dialects/graph/origin.h"

namespace dtc::fusion {

/// The phase with whose ops `op` may share a kernel. That is its own unless it asks for another.
inline graph::Phase fusionPhaseOf(mlir::Operation *op) {
  const graph::Origin origin = graph::originOf(op);
  return origin.purpose() == graph::Purpose::FusedWithBackward ? graph::Phase::Backward
                                                               : origin.phase();
}

} // namespace dtc::fusion
