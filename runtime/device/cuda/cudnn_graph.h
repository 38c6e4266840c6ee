// Graphs of operations, which cuDNN matches against the patterns of its fused kernels.
#pragma once

#include "runtime/device/cuda/cudnn.h"

#include <array>
#include <deque>
#include <span>
#include <vector>

namespace dtc::cuda {

/// Arithmetic is in f32, and tensors have four dimensions.
class CudnnGraph {
public:
  using Sizes = std::array<int64_t, 4>;

  struct Tensor {
    cudnnBackendDescriptor_t descriptor = nullptr;
    Sizes sizes{}, strides{};
  };

  explicit CudnnGraph(cudnnHandle_t handle) : handle_(handle) {}

  /// `run` takes the addresses of these, in the order in which they were added.
  Tensor inMemory(cudnnDataType_t type, Sizes sizes, Sizes strides);
  Tensor number(float value);
  /// A dense tensor that only passes from one operation to the next.
  Tensor passing(Sizes sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT);

  // Each of these returns `result`.
  Tensor map(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands, Tensor result,
             cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT, int64_t axis = -1);
  Tensor reduce(cudnnReduceTensorOp_t reduction, Tensor x, Tensor result);
  Tensor multiply(Tensor a, Tensor b, Tensor result);
  /// Swaps the last two dimensions.
  Tensor transpose(Tensor x, cudnnDataType_t type);

  /// Takes the best engine that is deterministic and needs at most `workspaceBytes`, if any does.
  bool chooseEngine(int64_t workspaceBytes);
  void run(std::span<void *const> addresses, void *workspace) const;

private:
  class Descriptor : public Owned<cudnnBackendDescriptor_t> {
  public:
    explicit Descriptor(cudnnBackendDescriptorType_t type);

    Descriptor &set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                    const void *values, size_t count = 1);
    Descriptor &link(cudnnBackendAttributeName_t name, cudnnBackendDescriptor_t other);
    cudnnBackendDescriptor_t finish();
  };

  Descriptor &add(cudnnBackendDescriptorType_t type) { return descriptors_.emplace_back(type); }
  enum class Place : uint8_t { Device, Host, Nowhere };
  Tensor addTensor(cudnnDataType_t type, Sizes sizes, Sizes strides, Place place);
  bool isDeterministic(cudnnBackendDescriptor_t configuration);

  cudnnHandle_t handle_;
  std::deque<Descriptor> descriptors_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  std::vector<int64_t> deviceIds_, numberIds_;
  std::vector<float> numbers_;
  cudnnBackendDescriptor_t plan_ = nullptr;
};

} // namespace dtc::cuda
