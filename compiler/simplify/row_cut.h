// A tensor's rows may run over several dimensions, as in [batch, time, features]. This follows them
// through ops, and moves chunks of them.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The digits of a row's number, the highest first. Empty for a tensor that has no rows.
using Rows = llvm::SmallVector<graph::DimPart, 2>;

/// All of the given dimensions of `shape`.
Rows rowsAlong(graph::DimsRef shape, graph::DimsRef dims);
int64_t countOf(const Rows &rows);

/// How an op works on each row by itself.
struct RowCut {
  /// For each operand, then for the result.
  llvm::SmallVector<Rows, 3> rows;
  /// Set if the result has no rows, and is this reduction over them.
  std::optional<graph::Reduction> reduction;
};

/// The cut in which the given operand or result has `rows`, if each other tensor has all or none.
std::optional<RowCut> cutRows(mlir::Operation *op, unsigned tensor, const Rows &rows);

/// The shape of `size` of the rows. They lie along the lowest digit.
graph::Dims chunkShape(graph::DimsRef shape, const Rows &rows, int64_t size);
/// Where the rows lie in such a chunk.
Rows chunkRows(const Rows &rows, int64_t size);

/// `x` as [rows, the rest].
graph::Tensor toTable(graph::Tensor x, const Rows &rows);
/// The inverse.
graph::Tensor fromTable(graph::Tensor table, graph::DimsRef shape, const Rows &rows);

} // namespace dtc
