#pragma once

#include "test/cuda-sim/libraries/elements.h"

namespace cudasim {

/// y = x cross-correlated with w, or one of its gradients.
struct Convolution {
  /// Which tensor is computed from the other two.
  enum Result { Y, X, W };

  /// Refuses sizes and types that do not fit.
  void check() const;
  /// Gives the tensors their addresses, and refuses those that overlap.
  void bind(uint64_t xAddress, uint64_t wAddress, uint64_t yAddress, Range workspace);
  /// As in the real library, an engine on tensor cores copies tensors that it cannot read as they
  /// are.
  int64_t workspaceBytes() const;
  /// Unless it `isDeterministic`, the output is off by a different small amount each time.
  void run(bool isDeterministic) const;

  const StridedTensor &output() const { return result == Y ? y : result == X ? x : w; }

  Result result;
  StridedTensor x, w, y;
  /// One for each spatial dimension.
  std::vector<int64_t> padding, strides, dilations;
  /// They round f32 to TF32.
  bool usesTensorCores = true;
};

} // namespace cudasim
