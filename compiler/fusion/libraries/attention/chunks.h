// Attention a chunk of queries at a time, so that its scores never all exist at once.
#pragma once

#include "dialects/graph/attention.h"

namespace dtc::fusion {

/// Chunks of about equal size, none above `rows` once that is rounded up to a `multiple`.
std::vector<graph::AttentionRows> chunksOf(graph::Builder &b, const graph::Attention &attention,
                                           int64_t rows, int64_t multiple = 1);

/// Puts a batch of matrices together from terms that each cover some of the rows. The chunks'
/// queries follow one another, and the keys that they see overlap. With terms for rows 0-3, 2-5 and
/// 4-7, rows 0-1 are finished when the second arrives, and only rows 2-5 are carried on.
class RowSum {
public:
  RowSum(int64_t rows, mlir::Type elementType) : rows(rows), elementType(elementType) {}

  /// Neither end of a term lies before that of the last one. Terms are added in f32 at least.
  void add(graph::Tensor term, int64_t firstRow);
  /// Rows that no term covers are 0.
  graph::Tensor all() const;

private:
  int64_t rows;
  mlir::Type elementType;
  llvm::SmallVector<graph::Tensor> finished;
  /// The rows from `openRow` on, to which more may be added.
  graph::Tensor open;
  int64_t openRow = 0;
};

/// Erases `op`, and what else was left unused since `before`, which may be null.
void eraseReplaced(mlir::Operation *op, mlir::Operation *before);

} // namespace dtc::fusion
