// Which parts of which tensors run over the rows of the batch.
#pragma once

#include "compiler/sharding/parts.h"

namespace dtc {

/// Follows dimension 0 of the inputs through the ops' factors, forwards and backwards, so that a
/// tensor such as arange(batch) has rows once it meets one that does. Run it before CSE, which
/// makes unrelated tensors of equal sizes one.
class RowAnalysis {
public:
  explicit RowAnalysis(graph::ProgramOp program);

  /// There are two in a matrix that scores examples against each other.
  llvm::ArrayRef<graph::DimPart> rowsOf(mlir::Value tensor) const;
  /// The cuts of `op` that reduce over rows.
  llvm::SmallVector<Cut> reductionsOverRows(mlir::Operation *op) const;
  /// How many of the row parts of its operand a count runs over.
  int64_t rowPartsIn(graph::CountOp count) const;

private:
  llvm::DenseMap<mlir::Value, llvm::SmallVector<graph::DimPart, 1>> rows;
};

/// How many leading rows of an evaluation batch are real, as an i64 scalar.
graph::Tensor realRows(graph::Builder &b);

} // namespace dtc
