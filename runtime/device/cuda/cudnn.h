// The functions of cuDNN that convolutions and attention call.
#pragma once

#include "runtime/device/cuda/kernel.h"

#include <cudnn.h>

namespace dtc::cuda {

struct Cudnn {
  using Self = Cudnn;
  static constexpr const char *kName = "cuDNN";
  static std::string explain(cudnnStatus_t status);

  SharedLibrary library = loadCudnn();
  DTC_ENTRY_POINT(cudnnGetErrorString);
  DTC_ENTRY_POINT(cudnnGetVersion);
  DTC_ENTRY_POINT(cudnnCreate);
  DTC_ENTRY_POINT(cudnnDestroy);
  DTC_ENTRY_POINT(cudnnSetStream);

  DTC_ENTRY_POINT(cudnnCreateTensorDescriptor);
  DTC_ENTRY_POINT(cudnnDestroyTensorDescriptor);
  DTC_ENTRY_POINT(cudnnSetTensorNdDescriptor);
  DTC_ENTRY_POINT(cudnnCreateFilterDescriptor);
  DTC_ENTRY_POINT(cudnnDestroyFilterDescriptor);
  DTC_ENTRY_POINT(cudnnSetFilterNdDescriptor);
  DTC_ENTRY_POINT(cudnnCreateConvolutionDescriptor);
  DTC_ENTRY_POINT(cudnnDestroyConvolutionDescriptor);
  DTC_ENTRY_POINT(cudnnSetConvolutionNdDescriptor);
  DTC_ENTRY_POINT(cudnnSetConvolutionGroupCount);
  DTC_ENTRY_POINT(cudnnSetConvolutionMathType);

  DTC_ENTRY_POINT(cudnnGetConvolutionForwardAlgorithm_v7);
  DTC_ENTRY_POINT(cudnnGetConvolutionForwardWorkspaceSize);
  DTC_ENTRY_POINT(cudnnConvolutionForward);
  DTC_ENTRY_POINT(cudnnGetConvolutionBackwardDataAlgorithm_v7);
  DTC_ENTRY_POINT(cudnnGetConvolutionBackwardDataWorkspaceSize);
  DTC_ENTRY_POINT(cudnnConvolutionBackwardData);
  DTC_ENTRY_POINT(cudnnGetConvolutionBackwardFilterAlgorithm_v7);
  DTC_ENTRY_POINT(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  DTC_ENTRY_POINT(cudnnConvolutionBackwardFilter);
};

/// The first call loads the library.
const Cudnn &dnn();

cudnnDataType_t dataTypeOf(fb::DType dtype);

/// All work that is issued through it runs on one stream.
struct CudnnHandle : Owned<cudnnHandle_t> {
  explicit CudnnHandle(CUstream stream) : Owned(dnn().cudnnCreate, dnn().cudnnDestroy) {
    dnn().cudnnSetStream(get(), stream);
  }
};

/// The GPU that cuDNN chooses kernels for.
struct CudnnDevice {
  /// Ten times its compute capability.
  int capability = 0;
  /// Whether only kernels that give the same bits each time will do.
  bool isDeterministic = true;
  /// With no handle, graphs are built for the GPU that `properties` describes in cuDNN's JSON, and
  /// cannot run.
  cudnnHandle_t handle = nullptr;
  std::string properties;
};

} // namespace dtc::cuda
