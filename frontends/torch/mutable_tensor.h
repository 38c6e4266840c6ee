// PyTorch's tensors, which share memory and change in place, over the graph's values, which do not.
#pragma once

#include "dialects/graph/tensor.h"

#include <functional>
#include <memory>

namespace dtc::torch {

/// Either owns its elements, or is a view of another tensor. A write to a view is carried back to
/// the owner at once; other views catch up when they are next read.
class MutableTensor {
public:
  /// Builds the view anew from a later value of its base.
  using Replay = std::function<mlir::Value(mlir::Value base)>;

  explicit MutableTensor(mlir::Value value) : value(value) {}
  /// `value` is the view of the base's present value.
  MutableTensor(mlir::Value value, std::shared_ptr<MutableTensor> base, Replay replay);

  mlir::Value read();
  /// Takes a value of the same type. Throws a ShapeError for a view whose elements overlap.
  void write(graph::Tensor next);

private:
  mlir::Value value;
  std::shared_ptr<MutableTensor> base;
  /// The base's value that `value` is a view of.
  mlir::Value source;
  Replay replay;
};

/// The values of `next`, with the gradient going to `previous`: a write that autograd does not see.
graph::Tensor withGradientOf(graph::Tensor previous, graph::Tensor next);

} // namespace dtc::torch
