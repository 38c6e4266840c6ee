#include "runtime/device/cuda/convolution.h"

#include "runtime/plan/shard.h"
#include "support/text.h"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <optional>
#include <span>

namespace dtc::cuda {
namespace {

/// cuDNN's default is to round f32 to TF32.
cudnnMathType_t mathTypeOf(const fb::ConvolutionT &convolution) {
  if (convolution.dtype == fb::DType::F16 || convolution.dtype == fb::DType::BF16)
    return CUDNN_TENSOR_OP_MATH;
  return convolution.dtype == fb::DType::F32 && !convolution.tf32 ? CUDNN_FMA_MATH
                                                                  : CUDNN_DEFAULT_MATH;
}

std::vector<int> narrowAll(const std::vector<int64_t> &sizes) {
  std::vector<int> narrowed(sizes.size());
  std::ranges::transform(sizes, narrowed.begin(), narrow);
  return narrowed;
}

struct DenseTensor : Owned<cudnnTensorDescriptor_t> {
  DenseTensor(fb::DType dtype, const std::vector<int64_t> &shape)
      : Owned(dnn().cudnnCreateTensorDescriptor, dnn().cudnnDestroyTensorDescriptor) {
    dnn().cudnnSetTensorNdDescriptor(*this, dataTypeOf(dtype), narrow(std::ssize(shape)),
                                     narrowAll(shape).data(),
                                     narrowAll(Shard::whole(shape).strides()).data());
  }
};

class ConvolutionKernel final : public Kernel {
public:
  ConvolutionKernel(cudnnHandle_t handle, const fb::ConvolutionT &convolution, const Memory &memory)
      : handle_(handle), convolution_(convolution), memory_(memory),
        x_(convolution.dtype, convolution.x_shape), y_(convolution.dtype, convolution.y_shape),
        w_(dnn().cudnnCreateFilterDescriptor, dnn().cudnnDestroyFilterDescriptor),
        window_(dnn().cudnnCreateConvolutionDescriptor, dnn().cudnnDestroyConvolutionDescriptor) {
    dnn().cudnnSetFilterNdDescriptor(w_, dataTypeOf(convolution.dtype), CUDNN_TENSOR_NCHW,
                                     narrow(std::ssize(convolution.w_shape)),
                                     narrowAll(convolution.w_shape).data());
    dnn().cudnnSetConvolutionNdDescriptor(
        window_, narrow(std::ssize(convolution.strides)), narrowAll(convolution.padding).data(),
        narrowAll(convolution.strides).data(), narrowAll(convolution.dilations).data(),
        CUDNN_CROSS_CORRELATION,
        convolution.dtype == fb::DType::F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
    dnn().cudnnSetConvolutionGroupCount(window_, narrow(convolution.groups));
    dnn().cudnnSetConvolutionMathType(window_, mathTypeOf(convolution));

    switch (convolution.kind) {
    case fb::ConvolutionKind::Forward:
      forward_ =
          choose<cudnnConvolutionFwdAlgoPerf_t>(dnn().cudnnGetConvolutionForwardAlgorithm_v7,
                                                dnn().cudnnGetConvolutionForwardWorkspaceSize, x_,
                                                w_, y_, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
      break;
    case fb::ConvolutionKind::InputGradient:
      inputGradient_ = choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          dnn().cudnnGetConvolutionBackwardDataAlgorithm_v7,
          dnn().cudnnGetConvolutionBackwardDataWorkspaceSize, w_, y_, x_,
          CUDNN_CONVOLUTION_BWD_DATA_ALGO_1);
      break;
    case fb::ConvolutionKind::WeightGradient:
      weightGradient_ = choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
          dnn().cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          dnn().cudnnGetConvolutionBackwardFilterWorkspaceSize, x_, y_, w_,
          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1);
      break;
    }
  }

  void run(const fb::LaunchT &launch, CUstream /*stream*/) override {
    const auto [alpha, beta] = Overwrite(convolution_.dtype);
    const auto [arena, workspace, workspaceBytes] = memory_;
    for (const auto &call : launch.calls) {
      std::byte *first = arena + call->buffers[0].offset();
      std::byte *second = arena + call->buffers[1].offset();
      std::byte *result = arena + call->buffers[2].offset();
      switch (convolution_.kind) {
      case fb::ConvolutionKind::Forward:
        dnn().cudnnConvolutionForward(handle_, alpha, x_, first, w_, second, window_, forward_,
                                      workspace, workspaceBytes, beta, y_, result);
        break;
      case fb::ConvolutionKind::InputGradient:
        dnn().cudnnConvolutionBackwardData(handle_, alpha, w_, second, y_, first, window_,
                                           inputGradient_, workspace, workspaceBytes, beta, x_,
                                           result);
        break;
      case fb::ConvolutionKind::WeightGradient:
        dnn().cudnnConvolutionBackwardFilter(handle_, alpha, x_, first, y_, second, window_,
                                             weightGradient_, workspace, workspaceBytes, beta, w_,
                                             result);
        break;
      }
    }
  }

private:
  /// The first algorithm in the heuristic's ranking that is deterministic and fits the workspace.
  /// Failing those, it is `plainest`, which cuDNN documents as deterministic.
  /// The ranking also suggests math types, which are not taken: they would let TF32 in.
  template <typename Candidate>
  decltype(Candidate::algo) choose(const auto &rank, const auto &measure, const auto &first,
                                   const auto &second, const auto &result,
                                   decltype(Candidate::algo) plainest) const {
    // There are at most eight algorithms, each listed once for each math type.
    std::array<Candidate, 32> candidates{};
    int count = 0;
    rank(handle_, first, second, window_, result, candidates.size(), &count, candidates.data());
    std::vector<decltype(plainest)> algorithms;
    for (const Candidate &candidate : std::span(candidates).first(count))
      if (candidate.status == CUDNN_STATUS_SUCCESS && candidate.determinism == CUDNN_DETERMINISTIC)
        algorithms.push_back(candidate.algo);
    algorithms.push_back(plainest);

    std::optional<size_t> leastBytes;
    for (const auto algorithm : algorithms) {
      // One that was ranked for another math type may be refused for this one.
      size_t bytes = 0;
      if (measure.unchecked(handle_, first, second, window_, result, algorithm, &bytes) !=
          CUDNN_STATUS_SUCCESS)
        continue;
      if (bytes <= memory_.workspaceBytes)
        return algorithm;
      leastBytes = std::min(bytes, leastBytes.value_or(bytes));
    }
    throw RunError("cuDNN has no deterministic algorithm for a convolution of [{}] with [{}]{}",
                   fmt::join(convolution_.x_shape, ", "), fmt::join(convolution_.w_shape, ", "),
                   leastBytes
                       ? fmt::format(" within the plan's workspace of {}; it needs {}",
                                     formatBytes(memory_.workspaceBytes), formatBytes(*leastBytes))
                       : "");
  }

  cudnnHandle_t handle_;
  const fb::ConvolutionT &convolution_;
  Memory memory_;
  DenseTensor x_, y_;
  Owned<cudnnFilterDescriptor_t> w_;
  Owned<cudnnConvolutionDescriptor_t> window_;
  /// Only that of the convolution's kind is chosen.
  cudnnConvolutionFwdAlgo_t forward_{};
  cudnnConvolutionBwdDataAlgo_t inputGradient_{};
  cudnnConvolutionBwdFilterAlgo_t weightGradient_{};
};

} // namespace

std::unique_ptr<Kernel> makeConvolutionKernel(cudnnHandle_t handle,
                                              const fb::ConvolutionT &convolution,
                                              const Memory &memory) {
  return std::make_unique<ConvolutionKernel>(handle, convolution, memory);
}

} // namespace dtc::cuda
