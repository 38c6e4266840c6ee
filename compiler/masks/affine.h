// Tensors of integers that are known when compiling, because they only count along dimensions.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// x[i, j, ...] = constant + slopes[0] * i + slopes[1] * j + ...
/// A boolean counts as 0 or 1, and a dimension of size 1 has no slope.
struct Affine {
  static Affine ofConstant(int64_t value, size_t rank) { return {value, graph::Dims(rank, 0)}; }

  bool isConstant() const { return llvm::count(slopes, 0) == std::ssize(slopes); }
  /// The least and the greatest element of a tensor of this shape.
  std::pair<int64_t, int64_t> boundsIn(graph::DimsRef shape) const;
  /// This plus `factor` times `other`.
  Affine plus(const Affine &other, int64_t factor = 1) const;
  bool operator==(const Affine &) const = default;

  int64_t constant = 0;
  graph::Dims slopes;
};

/// Follows `arange` through the ops with which models build masks, in time that does not depend on
/// the tensors' sizes. For example, `diff(arange(n) + 5) != 1` turns out to be the constant false.
class AffineAnalysis {
public:
  /// Nothing if the tensor depends on data, or cannot be shown to be affine.
  std::optional<Affine> of(mlir::Value tensor);
  std::optional<int64_t> constantOf(mlir::Value tensor);

private:
  std::optional<Affine> derive(mlir::Operation *op);
  std::optional<Affine> ofView(mlir::Operation *view);
  std::optional<Affine> ofMap(graph::MapOp op);
  std::optional<Affine> ofConcat(graph::ConcatOp op);
  std::optional<Affine> ofGather(graph::GatherOp op);

  llvm::DenseMap<mlir::Value, std::optional<Affine>> known;
  int depth = 0;
};

} // namespace dtc
