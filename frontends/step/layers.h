// The layers that a preconditioner works on, found from the forward pass's graph.layer marks.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/recipe/recipe.h"

namespace dtc {

struct Layer {
  /// One call of one of the layer's modules.
  struct Call {
    /// One, except that an LSTM may apply its weight at each time step.
    std::vector<graph::LayerOp> marks;
    /// Of the loss, with respect to each mark.
    std::vector<mlir::Value> gradients;
    /// The first mark; in an LSTM, one that covers a single time step.
    graph::LayerOp oneStep;
    /// Null unless the layer is a convolution.
    graph::ConvolveOp convolution;
  };

  graph::StateOp weight;
  /// May be null.
  graph::StateOp bias;
  std::vector<Call> calls;
};

/// None without a preconditioner, and otherwise at least one. `reached` are the values of `program`
/// that the loss's gradient reaches. The calls' gradients are left empty.
std::vector<Layer> findLayers(const Recipe &recipe, graph::ProgramOp program,
                              const llvm::DenseSet<mlir::Value> &reached);

} // namespace dtc
