// From the numbers that a model gives for one micro-batch to those of the whole batch.
#pragma once

#include "compiler/analysis/row_analysis.h"

namespace dtc {

/// A sum over rows adds up over the micro-batches, and so does a count of rows. A divisor that is a
/// constant multiple of the batch size is taken for such a count. Anything else is averaged.
///
/// The program already divides by *normalisers* of the whole batch, such as the count of labels.
/// That is right for sum(errors) / labels, whose numerators add up. It is wrong inside anything
/// else, such as the root of that: there the micro-batch's own normalisers are put back.
class Contributions {
public:
  Contributions(graph::ProgramOp program, const RowAnalysis &rows);

  /// What adds up to the batch's value, and needs no other micro-batch's activations. For the loss.
  mlir::Value of(mlir::Value value) { return contribution(value).value; }
  /// The batch's value, for a metric.
  mlir::Value wholeOf(mlir::Value value);

private:
  struct Contribution {
    mlir::Value value;
    /// Whether it grows with the number of rows.
    bool growsWithRows = false;
    /// Otherwise the contributions add up only to the mean of the micro-batches' values.
    bool isExact = true;
  };

  Contribution contribution(mlir::Value value);
  Contribution findContribution(graph::Tensor x);
  mlir::Value findWhole(graph::Tensor x);
  Contribution averaged(graph::Tensor x);
  /// As a micro-batch on its own would compute it.
  mlir::Value localOf(mlir::Value value);
  /// Whether `op` depends both on a normaliser and on a sum over the rows of one micro-batch.
  bool mixesSums(mlir::Operation *op) const;
  std::optional<graph::Reduction> reductionOverRows(mlir::Operation *op) const;
  bool dividesByRows(mlir::Operation *op) const;

  const RowAnalysis &rows;
  int64_t batchSize, count;
  /// The ops whose results differ between micro-batches.
  llvm::DenseSet<mlir::Operation *> varying;
  /// Those that do not, but that come from a count of rows.
  llvm::DenseSet<mlir::Operation *> counting;
  /// Those that come from a normaliser, and those that come from a sum over the rows of the
  /// micro-batch with no layer in between.
  llvm::DenseSet<mlir::Operation *> normalised, fromSums;
  llvm::DenseMap<mlir::Value, Contribution> contributions;
  llvm::DenseMap<mlir::Value, mlir::Value> wholes, locals;
};

} // namespace dtc
