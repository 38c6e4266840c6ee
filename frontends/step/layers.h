// The layers that a preconditioner works on, found from the forward pass's graph.layer marks.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/recipe/recipe.h"

namespace dtc {

struct Layer {
  /// One call of one of the layer's modules.
  struct Call {
    /// Its input is the layer's output, and the source of `gradient`.
    graph::LayerOp mark;
    mlir::Value gradient;
    /// How many leading dimensions of the mark's tensors are the steps of scans or of an LSTM.
    int64_t timeDims = 0;
    /// Null unless the layer is a convolution.
    graph::ConvolveOp convolution;
  };

  graph::StateOp weight;
  /// May be null.
  graph::StateOp bias;
  std::vector<Call> calls;
  /// With a call in the cell of a scan counted once for each step.
  int64_t callCount = 0;
};

/// None without a preconditioner, and otherwise at least one. The calls' gradients are left empty.
/// The marks in the scans of the program of `loss` move out of them.
std::vector<Layer> findLayers(const Recipe::Preconditioner &preconditioner, graph::OutputOp loss);

} // namespace dtc
