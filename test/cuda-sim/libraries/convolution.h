#pragma once

#include "test/cuda-sim/libraries/elements.h"

namespace cudasim {

/// y = x cross-correlated with w, or one of its gradients.
struct Convolution {
  /// Which tensor is computed from the other two.
  enum Result { Y, X, W };

  const StridedTensor &output() const { return result == Y ? y : result == X ? x : w; }
  /// The output as a dense tensor.
  std::vector<double> compute(bool roundToTf32) const;

  Result result;
  StridedTensor x, w, y;
  /// One for each spatial dimension.
  std::vector<int64_t> padding, strides, dilations;
};

} // namespace cudasim
