#pragma once

#include "compiler/analysis/parts.h"

namespace dtc {

/// Some positions of a part of a tensor: [first, end), or those that `indices` name for each row.
struct Selection {
  /// Along the dimension of which the slice takes the smallest share.
  static std::optional<Selection> of(graph::SliceOp slice);
  /// Of the table, if the gather has one batch dimension.
  static std::optional<Selection> of(graph::GatherOp gather);

  int64_t length() const { return end - first; }
  /// Less is not worth the odd sizes.
  bool savesEnough() const { return 4 * length() <= 3 * part.size; }
  /// One that holds both, if they are of a kind.
  std::optional<Selection> unionWith(const Selection &other) const;

  /// What is left of a whole tensor's shape.
  graph::Dims shapeFrom(graph::DimsRef whole) const;
  graph::Tensor takeFrom(graph::Tensor whole) const;
  /// From a tensor that has only `held`, which holds this.
  graph::Tensor takeFrom(graph::Tensor x, const Selection &held) const;

  graph::DimPart part;
  int64_t first = 0, end = 0;
  /// Null, or `length()` positions for each position of `rows`.
  mlir::Value indices;
  graph::DimPart rows;
};

} // namespace dtc
