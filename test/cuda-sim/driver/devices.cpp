// The driver's devices, contexts and error names.
#include "test/cuda-sim/driver/entry.h"

#include <cstring>

using namespace cudasim;

namespace {

/// Each process has one context.
const auto kPrimaryContext = std::bit_cast<CUcontext>(uint64_t{0x80});

const Settings &initialisedSettings() {
  require(gpu().initialised, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return gpu().settings;
}

/// The machine's number for a device.
int physical(CUdevice device) {
  const std::vector<int> &visible = initialisedSettings().visibleDevices;
  require(device >= 0 && device < std::ssize(visible), CUDA_ERROR_INVALID_DEVICE, "");
  return visible[device];
}

CUresult describe(CUresult error, bool inWords, const char **text) {
#define ERROR_TEXT(name, words)                                                                    \
  {                                                                                                \
    CUDA_ERROR_##name, { "CUDA_ERROR_" #name, words }                                              \
  }
  static const auto &kTexts = *new std::map<CUresult, std::array<const char *, 2>>{
      {CUDA_SUCCESS, {"CUDA_SUCCESS", "no error"}},
      ERROR_TEXT(INVALID_VALUE, "invalid argument"),
      ERROR_TEXT(OUT_OF_MEMORY, "out of memory"),
      ERROR_TEXT(NOT_INITIALIZED, "not initialised"),
      ERROR_TEXT(NO_DEVICE, "no CUDA-capable device is detected"),
      ERROR_TEXT(INVALID_DEVICE, "invalid device ordinal"),
      ERROR_TEXT(INVALID_CONTEXT, "invalid context"),
      ERROR_TEXT(INVALID_PTX, "the PTX did not compile"),
      ERROR_TEXT(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
      ERROR_TEXT(INVALID_HANDLE, "invalid handle"),
      ERROR_TEXT(ILLEGAL_STATE, "not possible in the present state"),
      ERROR_TEXT(NOT_FOUND, "name not found"),
      ERROR_TEXT(NOT_READY, "not ready"),
      ERROR_TEXT(ILLEGAL_ADDRESS, "illegal memory access"),
      ERROR_TEXT(LAUNCH_TIMEOUT, "the work timed out"),
      ERROR_TEXT(ILLEGAL_INSTRUCTION, "illegal instruction"),
      ERROR_TEXT(MISALIGNED_ADDRESS, "misaligned address"),
      ERROR_TEXT(LAUNCH_FAILED, "the work failed"),
      ERROR_TEXT(NOT_SUPPORTED, "not supported"),
      ERROR_TEXT(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
      ERROR_TEXT(STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
      ERROR_TEXT(STREAM_CAPTURE_MERGE, "two captures would merge"),
      ERROR_TEXT(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
      ERROR_TEXT(STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
      ERROR_TEXT(STREAM_CAPTURE_ISOLATION, "a dependency crosses the capture's boundary"),
      ERROR_TEXT(CAPTURED_EVENT, "the event was last recorded in a capture"),
      ERROR_TEXT(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
      ERROR_TEXT(UNKNOWN, "unknown error")};
#undef ERROR_TEXT
  auto found = kTexts.find(error);
  *text = found == kTexts.end() ? nullptr : found->second[inWords];
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult error, const char **text) {
  return describe(error, /*inWords=*/false, text);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  // A launcher may hide a rank's standard error, so the cause of a fault is its error's text too.
  std::scoped_lock lock(gpu().mutex);
  if (error == CUDA_SUCCESS || error != gpu().stickyError)
    return describe(error, /*inWords=*/true, text);
  *text = gpu().stickyCause.c_str();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return driverCall(__func__, [&] {
    requireValue(flags == 0, "the flags must be 0");
    require(!gpu().settings.visibleDevices.empty(), CUDA_ERROR_NO_DEVICE, "");
    gpu().initialised = true;
  });
}

CUresult cuDriverGetVersion(int *version) {
  return driverCall(__func__, [&] { *version = gpu().settings.driverVersion; });
}

CUresult cuDeviceGetCount(int *count) {
  return driverCall(__func__, [&] { *count = initialisedSettings().visibleDevices.size(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return driverCall(__func__, [&] {
    physical(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return driverCall(__func__, [&] {
    physical(device);
    requireValue(length > 0, "the name has no room");
    std::snprintf(name, length, "Simulated GPU");
  });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return driverCall(__func__, [&] {
    int number = physical(device);
    *uuid = {"cuda-sim"};
    std::memcpy(&uuid->bytes[sizeof uuid->bytes - sizeof number], &number, sizeof number);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return driverCall(__func__, [&] {
    physical(device);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      *value = gpu().settings.capability / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      *value = gpu().settings.capability % 10;
    else
      refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated", +attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return driverCall(
      __func__,
      [&] {
        require(gpu().contextReferences == 0 || gpu().device == physical(device),
                CUDA_ERROR_NOT_SUPPORTED, "a process can use only one simulated device at a time");
        gpu().device = physical(device);
        ++gpu().contextReferences;
        *context = kPrimaryContext;
      },
      std::to_string(device));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return driverCall(__func__, [&] {
    Gpu &state = gpu();
    require(state.contextReferences > 0 && state.device == physical(device),
            CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--state.contextReferences > 0)
      return;
    state.writeReport();
    state.scheduler.dropAll();
    state.memory.freeAll();
    state.statistics.moduleBytes = 0;
    state.stickyError = CUDA_SUCCESS;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driverCall(__func__, [&] {
    initialisedSettings();
    require(!context || context == kPrimaryContext, CUDA_ERROR_INVALID_CONTEXT, "no such context");
    currentContext() = context;
  });
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return contextCall(__func__, [&] {
    if (least)
      *least = 0;
    if (greatest)
      *greatest = -5;
  });
}

CUresult cuCtxSynchronize() {
  return contextCall(__func__, [] {
    checkNoCaptureForbids();
    gpu().waitForAll();
  });
}
