#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// `sum` is a matrix plus one of `values` for each column. Both are null if there is no bias.
struct Bias {
  mlir::Value values, sum;
};

/// The bias that is the only use of a dense matrix, if adding it would otherwise take a pass over
/// memory for that alone.
Bias findBias(mlir::Value matrix, int64_t columns);

} // namespace dtc::fusion
