// Keeps images with their channels last, from one convolution to the next.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// A transpose, or a reshape if no element moves, which then costs no copy.
graph::Tensor permute(graph::Tensor x, graph::DimsRef permutation);

/// A value that has a twin with its channels last is only a transpose of that twin. An op on such
/// values gets a twin too, so the transposes sink until they cancel or meet an op that has none.
class ChannelsLast {
public:
  /// `x` with dimension `dim` moved to the end.
  graph::Tensor of(graph::Tensor x, int64_t dim) const;
  /// Replaces the op's result with a transpose that moves the last dimension of `twin` to `dim`.
  void replace(mlir::Operation *op, graph::Tensor twin, int64_t dim);
  /// Replaces the op if an operand has a twin, and the op can work on that.
  void follow(mlir::Operation *op);
  /// Erases the transposes that nothing needed.
  void finish();

private:
  struct Twin {
    mlir::Value value;
    int64_t dim;
  };

  std::optional<Twin> twinOf(mlir::Operation *op, const Twin &operand, graph::Builder &b) const;

  llvm::MapVector<mlir::Value, Twin> twins;
};

} // namespace dtc::fusion
