// How an op can be split: its einsum-like rule, from which sharding is derived.
#pragma once

#include "dialects/graph/tensor.h"

#include <optional>

namespace dtc::graph {

/// Picks out the middle of a dimension viewed as [outer, size, stride]. The batch of a [T * B]
/// tensor is such a part, and so are the heads of a fused [3 * heads * width] projection.
struct DimPart {
  int64_t dim = 0;
  int64_t size = 1;
  int64_t stride = 1;

  int64_t period() const { return size * stride; }
  bool operator==(const DimPart &) const = default;
};

/// The consecutive dimensions [first, first + count) of an operand or a result, taken as one.
/// `tensorIndex` counts the op's operands first, and its results after them.
struct FactorUse {
  unsigned tensorIndex;
  int64_t first;
  int64_t count = 1;
};

/// An index that runs through some of an op's tensors in step. Given the same part of each tensor
/// that has the factor, and the whole of the others, the op computes that part of its results. If
/// the results lack the factor, it computes one term of their `reduction` instead.
struct Factor {
  llvm::SmallVector<FactorUse, 3> uses;
  /// A part's period must divide this: the factor's length, or less for ops that cut or join it.
  int64_t splittableSize;
  std::optional<Reduction> reduction;
  /// Whether another operand holds positions along it. Only `localize` makes sense of a part of
  /// such a factor, and that skips the padding by itself.
  bool isLookedUp = false;
};

/// One factor for each dimension of `shape`, shared by the op's first `tensors` tensors.
llvm::SmallVector<Factor, 4> elementwiseFactors(DimsRef shape, unsigned tensors);

/// One rank's share of the first of an op's results that is split.
struct Shard {
  /// What was split: a part of the result, or if `isTerm`, of the table that is looked up.
  std::optional<DimPart> part;
  /// How much of `part->size` a rank holds.
  int64_t localSize;
  /// The rank's index among those that share the tensor, as an i64 scalar.
  Tensor rank;
  /// Whether the result is one term of a sum over the parts of a table.
  bool isTerm = false;
};

} // namespace dtc::graph
