// A graph of cudnn-frontend, from its tensors to a plan that runs. Its header is slow to compile,
// so only the files that describe operations to cuDNN include this one.
#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <cudnn_frontend.h>
#include <optional>
#include <span>

namespace dtc::cuda {

class CudnnGraph {
public:
  using Tensor = std::shared_ptr<cudnn_frontend::graph::Tensor_attributes>;

  /// A tensor in the GPU's memory. Sizes and strides count elements.
  struct Layout {
    fb::DType dtype;
    std::vector<int64_t> sizes, strides;
    /// In bytes, of every address that `run` is given for it.
    int64_t alignment = 16;
  };

  /// Operations on tensors of `dtype` compute in f32, or in f64 for f64.
  CudnnGraph(const CudnnDevice &device, fb::DType dtype);

  /// For adding operations.
  cudnn_frontend::graph::Graph *operator->() const { return graph_.get(); }

  /// `run` takes the addresses of inputs and outputs in the order of these calls.
  Tensor input(const Layout &layout);
  void output(const Tensor &result, const Layout &layout);
  static Tensor number(float value);

  /// Takes the best engine that needs at most `workspaceBytes`, has none of the `barred` notes and
  /// all the `required` ones, and is deterministic if the plan asks for that. If there is none,
  /// returns what cuDNN says.
  std::optional<std::string>
  build(int64_t workspaceBytes, std::vector<cudnn_frontend::NumericalNote_t> barred = {},
        const std::vector<cudnn_frontend::NumericalNote_t> &required = {});
  void run(std::span<void *const> addresses, void *workspace) const;

private:
  void describe(cudnn_frontend::graph::Tensor_attributes &tensor, const Layout &layout);

  const CudnnDevice &device_;
  std::shared_ptr<cudnn_frontend::graph::Graph> graph_;
  int64_t tensors_ = 0;
};

} // namespace dtc::cuda
