// What an op costs, for the passes that choose whether to repeat it.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Whether fusion repeats the op in its users, so that it takes neither time nor memory of its own.
bool isFree(mlir::Operation *op);
/// Whether it is free, and its result is larger than what it is made of. Such an op is better
/// repeated for each user than kept or sent.
bool isExpansion(mlir::Operation *op);
/// Whether the op does more than touch each of its elements, as products and convolutions do.
bool isCostly(mlir::Operation *op);

/// Whether the op only names memory that is set before its block runs.
bool isGiven(mlir::Operation *op);
/// Whether it is either, or works on one number.
bool isSlight(mlir::Operation *op);

} // namespace dtc
