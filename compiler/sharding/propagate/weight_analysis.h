// Which values of a program are weights, and which come from the batch.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Whether the model may multiply with a state as it does with a parameter.
bool holdsWeights(graph::StateOp state);

class WeightAnalysis {
public:
  WeightAnalysis(graph::ProgramOp program, const mlir::SymbolTable &states);

  bool dependsOnBatch(mlir::Value value) const { return fromBatch.contains(value); }
  /// Whether it comes from parameters and not from the batch.
  bool isWeight(mlir::Value value) const { return weights.contains(value); }
  /// Whether `op` contracts the batch with a weight, as a linear layer or a convolution does.
  bool isLayer(mlir::Operation *op) const { return layers.contains(op); }

private:
  llvm::DenseSet<mlir::Value> fromBatch, weights;
  llvm::DenseSet<mlir::Operation *> layers;
};

} // namespace dtc
