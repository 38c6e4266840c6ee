// Seeing the small tensor behind a large one that only repeats it.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// A tensor that stands for a whole one, by being repeated and transposed. A padding mask
/// [batch, keys] stands for the mask [batch, heads, queries, keys] with `dims` = {0, 3}.
struct Broadcasted {
  /// For the dimensions of size 1.
  static constexpr int64_t kNone = -1;

  /// Looks through the broadcasts, the transposes and the reshapes of 1s that made `whole`.
  static Broadcasted of(mlir::Value whole);
  /// The same for an operand of the elementwise op that computes `value`.
  Broadcasted operand(unsigned index) const;

  bool variesAlong(int64_t wholeDim) const { return llvm::is_contained(dims, wholeDim); }
  /// With the whole's dimensions, but a size of 1 wherever it is repeated.
  Tensor compact(Builder &b, int64_t wholeRank) const;

  bool operator==(const Broadcasted &) const = default;

  mlir::Value value;
  /// For each dimension of `value`, that of the whole.
  Dims dims;
};

/// For each dimension of a view's operand, the result's dimension that it becomes unchanged, or
/// `Broadcasted::kNone` if its size is 1. Nothing if the op does more than that.
std::optional<Dims> dimsKeptBy(mlir::Operation *view);

} // namespace dtc::graph
