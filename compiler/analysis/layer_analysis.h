// Which values of a program are weights, which come from the batch, and where the two meet.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Whether the model may multiply with a state as it does with a parameter.
bool holdsWeights(graph::StateOp state);

/// It looks through calls. A graph.count depends on nothing, since it reads only a shape.
class LayerAnalysis {
public:
  explicit LayerAnalysis(graph::ProgramOp program);

  bool dependsOnBatch(mlir::Value value) const { return has(value, kBatch); }
  bool dependsOnParameters(mlir::Value value) const { return has(value, kParameters); }
  /// Whether it comes from parameters and not from the batch.
  bool isWeight(mlir::Value value) const {
    return dependsOnParameters(value) && !dependsOnBatch(value);
  }

  /// Whether `op` belongs to a layer of the forward pass: it applies a weight to what comes from
  /// the batch, if only as a bias or a scale, and gives more than one number. A weighted loss does
  /// not.
  bool isLayer(mlir::Operation *op) const;
  /// Whether `op`, in any phase, contracts what comes from the batch with a weight, as a linear
  /// layer or a convolution does.
  bool contractsWeight(mlir::Operation *op) const;

private:
  /// kScale marks a single number to which a weight was applied. It may be a weighted loss, or the
  /// scale of a norm of one channel; only the second goes on into a larger tensor.
  enum Fact : uint8_t { kBatch = 1, kParameters = 2, kScale = 4 };

  bool has(mlir::Value value, Fact fact) const { return (facts.lookup(value) & fact) != 0; }
  bool appliesWeight(mlir::Operation *op, bool orScale) const;

  llvm::DenseMap<mlir::Value, unsigned> facts;
};

} // namespace dtc
