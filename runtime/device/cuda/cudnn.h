// cuDNN's library and its handle. cudnn-frontend finds the functions of the graph API by itself.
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
};

/// The first call loads the library.
const Cudnn &dnn();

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
