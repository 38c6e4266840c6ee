// From the numbers that a model gives for one micro-batch to those of the whole batch.
#pragma once

#include "compiler/rows/row_analysis.h"

namespace dtc {

/// A sum over rows adds up over the micro-batches, and so does a count of rows. A divisor that is a
/// constant multiple of the batch size is taken for such a count. Anything else is averaged.
class Shares {
public:
  Shares(graph::ProgramOp program, const RowAnalysis &rows);

  /// What adds up to the batch's value, and needs no other micro-batch's activations. For the loss.
  mlir::Value shareOf(mlir::Value value) { return share(value).value; }
  /// The batch's value, for a metric.
  mlir::Value wholeOf(mlir::Value value);

private:
  struct Share {
    mlir::Value value;
    /// Whether it grows with the number of rows.
    bool isTotal = false;
  };

  Share share(mlir::Value value);
  Share findShare(graph::Tensor x);
  mlir::Value findWhole(graph::Tensor x);
  std::optional<graph::Reduction> reductionOverRows(mlir::Operation *op) const;
  bool dividesByRows(mlir::Operation *op) const;

  const RowAnalysis &rows;
  int64_t batchSize, count;
  /// The ops whose results differ between micro-batches.
  llvm::DenseSet<mlir::Operation *> varying;
  /// Those that do not, but that come from a count of rows.
  llvm::DenseSet<mlir::Operation *> counting;
  llvm::DenseMap<mlir::Value, Share> shares;
  llvm::DenseMap<mlir::Value, mlir::Value> wholes;
};

} // namespace dtc
