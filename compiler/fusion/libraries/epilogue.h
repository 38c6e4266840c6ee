// The sums that a matrix product can take in.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// `sum` is a product plus `values`. Both are null if there is no such sum.
struct Epilogue {
  mlir::Value values, sum;
};

/// Whether something that cannot compute the value on the way reads it, or a view of it.
bool isNeededInMemory(mlir::Value value);

/// Follows the value forward for as long as its only user is a reshape or a widening.
mlir::Value throughReshapesAndWidenings(mlir::Value value);

/// A bias, with a value for each column, that is the only use of a dense matrix.
Epilogue matchBias(mlir::Value matrix, int64_t columns);

/// Such a bias, with the rounding after it, if adding it would otherwise take a pass over memory
/// for that alone.
Epilogue findBias(mlir::Value matrix, int64_t columns);

/// A tensor that is in memory before `product` runs, and whose sum with the f32 `matrix` is the
/// only use of that.
Epilogue findAddend(mlir::Value matrix, mlir::Operation *product);

} // namespace dtc::fusion
