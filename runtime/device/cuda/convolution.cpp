#include "runtime/device/cuda/convolution.h"

#include "formats/plan/shard.h"
#include "runtime/device/cuda/cudnn_graph.h"

#include <algorithm>
#include <fmt/format.h>
#include <numeric>

namespace dtc::cuda {
namespace {

namespace fe = cudnn_frontend;
using Note = fe::NumericalNote_t;

std::vector<int64_t> stridesOf(std::vector<int64_t> shape, bool isChannelsLast) {
  if (!isChannelsLast)
    return Shard::whole(shape).strides();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  std::vector<int64_t> strides = Shard::whole(shape).strides();
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

class GraphConvolution final : public ConvolutionKernel {
public:
  GraphConvolution(const CudnnDevice &device, const fb::ConvolutionT &convolution,
                   const Memory &memory)
      : device_(device), convolution_(convolution), memory_(memory) {}

  void prepare(const fb::LaunchT &launch) override {
    int64_t alignment = alignment_;
    for (const auto &invocation : launch.invocations)
      for (const fb::Buffer &buffer : invocation->buffers)
        alignment = std::gcd(alignment, buffer.offset());
    if (graph_ && alignment == alignment_)
      return;
    alignment_ = alignment;

    if (gainsFromTensorCores() && !build({Note::TENSOR_CORE}))
      return;
    missesTensorCores_ = gainsFromTensorCores();
    if (const std::optional<std::string> refusal = build({}))
      throw RunError("cuDNN has no kernel for a convolution of [{}] with [{}] on sm_{} ({})",
                     fmt::join(convolution_.x_shape, ", "), fmt::join(convolution_.w_shape, ", "),
                     device_.capability, *refusal);
  }

  void run(const fb::LaunchT &launch, CUstream /*stream*/) override {
    for (const auto &invocation : launch.invocations) {
      std::vector<void *> addresses;
      addresses.reserve(invocation->buffers.size());
      for (const fb::Buffer &buffer : invocation->buffers)
        addresses.push_back(memory_.arena + buffer.offset());
      graph_->run(addresses, memory_.workspace);
    }
  }

  bool missesTensorCores() const override { return missesTensorCores_; }

private:
  /// On f32, tensor cores round to TF32.
  bool mayUseTensorCores() const {
    return convolution_.dtype != fb::DType::F32 || convolution_.tf32;
  }

  /// The speed of memory bounds a depthwise convolution, which has one channel in each group.
  bool gainsFromTensorCores() const {
    return mayUseTensorCores() && convolution_.channels_last && convolution_.w_shape[1] > 1;
  }

  /// Returns why there is no engine with the `required` notes, if there is none.
  std::optional<std::string> build(const std::vector<Note> &required) {
    describe(graph_.emplace(device_, convolution_.dtype));
    std::vector<Note> barred = {Note::REDUCED_PRECISION_REDUCTION, Note::DOWN_CONVERT_INPUTS};
    if (!mayUseTensorCores())
      barred.push_back(Note::TENSOR_CORE);
    return graph_->build(static_cast<int64_t>(memory_.workspaceBytes), barred, required);
  }

  /// In the order of an invocation's buffers.
  void describe(CudnnGraph &graph) const {
    auto layoutOf = [&](const std::vector<int64_t> &shape) {
      return CudnnGraph::Layout{convolution_.dtype, shape,
                                stridesOf(shape, convolution_.channels_last), alignment_};
    };
    auto withWindow = [&](auto attributes) {
      attributes.set_padding(convolution_.padding)
          .set_stride(convolution_.strides)
          .set_dilation(convolution_.dilations);
      return attributes;
    };
    const CudnnGraph::Layout x = layoutOf(convolution_.x_shape), w = layoutOf(convolution_.w_shape),
                             y = layoutOf(convolution_.y_shape);
    using enum fb::ConvolutionKind;
    const auto first = graph.input(convolution_.kind == InputGradient ? y : x);
    const auto second = graph.input(convolution_.kind == WeightGradient ? y : w);
    if (convolution_.kind == Forward)
      graph.output(graph->conv_fprop(first, second, withWindow(fe::graph::Conv_fprop_attributes())),
                   y);
    else if (convolution_.kind == InputGradient)
      graph.output(graph->conv_dgrad(first, second, withWindow(fe::graph::Conv_dgrad_attributes())),
                   x);
    else
      graph.output(graph->conv_wgrad(second, first, withWindow(fe::graph::Conv_wgrad_attributes())),
                   w);
  }

  const CudnnDevice &device_;
  const fb::ConvolutionT &convolution_;
  Memory memory_;
  /// In bytes, of all the buffers so far. cuDNN asks for no more than this to begin with.
  int64_t alignment_ = 16;
  std::optional<CudnnGraph> graph_;
  bool missesTensorCores_ = false;
};

} // namespace

std::unique_ptr<ConvolutionKernel> makeConvolutionKernel(const CudnnDevice &device,
                                                         const fb::ConvolutionT &convolution,
                                                         const Memory &memory) {
  return std::make_unique<GraphConvolution>(device, convolution, memory);
}

} // namespace dtc::cuda
