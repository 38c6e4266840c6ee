// Layout propagation: keeps images with their channels last from one convolution to the next.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// A transpose, or a reshape if no element moves, which then costs no copy.
graph::Tensor permute(graph::Tensor x, graph::DimsRef permutation);

/// Tracks the values that are only transposes of a tensor whose channels are last.
class ChannelsLast {
public:
  /// `x` with dimension `dim` moved to the end.
  graph::Tensor of(graph::Tensor x, int64_t dim) const;
  /// Replaces the op's result with a transpose that moves the last dimension of `permuted` to
  /// `dim`.
  void replace(mlir::Operation *op, graph::Tensor permuted, int64_t dim);
  /// Sinks a transpose below the op, if an operand is one and the op can work with the channels
  /// last.
  void sinkThrough(mlir::Operation *op);
  /// Erases the transposes that nothing needed.
  void finish();

private:
  /// A tensor with its channels last, and the dimension that they have in the original.
  struct Permuted {
    mlir::Value value;
    int64_t dim;
  };

  std::optional<Permuted> propagate(mlir::Operation *op, const Permuted &operand,
                                    graph::Builder &b) const;

  llvm::MapVector<mlir::Value, Permuted> sources;
};

} // namespace dtc::fusion
