#pragma once

#include "dialects/graph/control.h"

namespace dtc::fusion {

/// As `graph::matchSplat`, but also for a constant that a region is given from outside.
inline std::optional<graph::Number> splatOf(mlir::Value tensor) {
  if (auto repeated = tensor.getDefiningOp<graph::BroadcastOp>())
    return splatOf(repeated.getInput());
  if (auto argument = tensor.getDefiningOp<graph::ArgumentOp>(); argument && !isCarried(argument))
    return splatOf(inputOf(argument));
  return graph::matchSplat(tensor);
}

} // namespace dtc::fusion
