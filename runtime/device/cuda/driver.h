#pragma once

#include "runtime/device/cuda/entry_point.h"

#include <cuda.h>

namespace dtc::cuda {

/// All that dtc calls in the driver. No function here waits for the GPU: see Streams::await.
struct Driver {
  using Self = Driver;
  static constexpr const char *kName = "NVIDIA's driver";
  static std::string explain(CUresult status);

  SharedLibrary library{"libcuda.so.1", SharedLibrary::Lifetime::Process,
                        "a CUDA plan needs NVIDIA's driver, which cannot be loaded; install it, or "
                        "compile with --target cpu"};
  DTC_ENTRY_POINT(cuInit);
  DTC_ENTRY_POINT(cuDriverGetVersion);
  DTC_ENTRY_POINT(cuGetErrorName);
  DTC_ENTRY_POINT(cuGetErrorString);

  DTC_ENTRY_POINT(cuDeviceGetCount);
  DTC_ENTRY_POINT(cuDeviceGet);
  DTC_ENTRY_POINT(cuDeviceGetName);
  DTC_ENTRY_POINT(cuDeviceGetUuid);
  DTC_ENTRY_POINT(cuDeviceGetAttribute);
  DTC_ENTRY_POINT(cuDevicePrimaryCtxRetain);
  DTC_ENTRY_POINT(cuDevicePrimaryCtxRelease);
  DTC_ENTRY_POINT(cuCtxSetCurrent);
  DTC_ENTRY_POINT(cuCtxGetStreamPriorityRange);

  DTC_ENTRY_POINT(cuMemGetInfo);
  DTC_ENTRY_POINT(cuMemAlloc);
  DTC_ENTRY_POINT(cuMemFree);
  DTC_ENTRY_POINT(cuMemAllocHost);
  DTC_ENTRY_POINT(cuMemFreeHost);
  DTC_ENTRY_POINT(cuMemcpyHtoDAsync);
  DTC_ENTRY_POINT(cuMemcpyDtoHAsync);
  DTC_ENTRY_POINT(cuMemcpyDtoDAsync);
  DTC_ENTRY_POINT(cuMemsetD8Async);
  DTC_ENTRY_POINT(cuMemsetD32Async);

  DTC_ENTRY_POINT(cuModuleLoadDataEx);
  DTC_ENTRY_POINT(cuModuleUnload);
  DTC_ENTRY_POINT(cuModuleGetFunction);
  DTC_ENTRY_POINT(cuLaunchKernel);

  DTC_ENTRY_POINT(cuStreamCreateWithPriority);
  DTC_ENTRY_POINT(cuStreamDestroy);
  DTC_ENTRY_POINT(cuStreamWaitEvent);
  DTC_ENTRY_POINT(cuEventCreate);
  DTC_ENTRY_POINT(cuEventDestroy);
  DTC_ENTRY_POINT(cuEventRecord);
  DTC_ENTRY_POINT(cuEventQuery);
  /// By its first name, since drivers before CUDA 12.8 lack the one that the header gives it.
  EntryPoint<Self, decltype(::cuEventElapsedTime)> elapsedTime{library, "cuEventElapsedTime"};

  DTC_ENTRY_POINT(cuStreamBeginCapture);
  DTC_ENTRY_POINT(cuStreamEndCapture);
  DTC_ENTRY_POINT(cuGraphInstantiate);
  DTC_ENTRY_POINT(cuGraphDestroy);
  DTC_ENTRY_POINT(cuGraphLaunch);
  DTC_ENTRY_POINT(cuGraphExecDestroy);
};

/// Loads the driver on the first call.
const Driver &driver();

/// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
int driverVersion();
/// "12.4" for 12040.
std::string formatVersion(int version);

/// The libraries take device addresses as pointers, and the driver takes them as integers.
inline CUdeviceptr addressOf(const void *pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// An event that orders work. By default it measures no time.
struct Event : Owned<CUevent> {
  Event() : Event(CU_EVENT_DISABLE_TIMING) {}
  explicit Event(CUevent_flags flags)
      : Owned(driver().cuEventCreate, driver().cuEventDestroy, flags) {}

  void recordOn(CUstream stream) const { driver().cuEventRecord(*this, stream); }
  /// Holds the stream's later work until the latest record is reached.
  void holdUp(CUstream stream) const { driver().cuStreamWaitEvent(stream, *this, 0); }
};

} // namespace dtc::cuda
