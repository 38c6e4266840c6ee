// Which parts of which tensors run over the rows of the batch.
#pragma once

#include "compiler/analysis/batch_rows.h"
#include "compiler/analysis/parts.h"

namespace dtc {

/// Answers questions about what `followRows` finds. Run it before CSE, which makes unrelated
/// tensors of equal sizes one.
///
/// Where the model has reshaped its rows into groups, the part that counts the groups stands for
/// the rows, and another counts the members of a group.
class RowAnalysis {
public:
  explicit RowAnalysis(graph::ProgramOp program);

  /// There are two in a matrix that scores examples against each other.
  llvm::ArrayRef<graph::DimPart> rowsOf(mlir::Value tensor) const;
  /// The cuts of `op` that reduce over rows.
  llvm::SmallVector<Cut> reductionsOverRows(mlir::Operation *op) const;
  /// How many of the row parts of its operand a count runs over.
  int64_t rowPartsIn(graph::CountOp count) const;

  /// Leaves out those that lie within a part of rowsOf.
  llvm::ArrayRef<graph::DimPart> membersOf(mlir::Value tensor) const;
  /// The cuts of `op` that reduce over the members of each group.
  llvm::SmallVector<Cut> reductionsOverMembers(mlir::Operation *op) const;

  /// The rows in one position of a part that rowsOf gave.
  int64_t rowsPerPosition(graph::DimPart part) const { return batchSize / part.size; }
  /// Each element's row by such a part, as i64. Of a group, that is its first.
  graph::Tensor rowAt(graph::Builder &b, mlir::Value tensor, graph::DimPart part) const;
  /// Each element's row by a part that membersOf gave.
  graph::Tensor rowOfMember(graph::Builder &b, mlir::Value tensor, graph::DimPart member) const;

private:
  int64_t batchSize;
  PartsByTensor rows, groups, members;
};

/// How many leading rows of an evaluation batch are real, as an i64 scalar.
graph::Tensor realRows(graph::Builder &b);

} // namespace dtc
