#pragma once

#include "test/cuda-sim/device/gpu.h"

#include <gmock/gmock.h>

#include <cstring>

#define OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace cudasim {

/// A fresh context with a stream.
class Device {
public:
  explicit Device(CUdevice device = 0) : device(device) {
    CUcontext context = nullptr;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    stream = newStream();
  }
  ~Device() { OK(cuDevicePrimaryCtxRelease(device)); }

  static CUstream newStream() {
    CUstream result = nullptr;
    OK(cuStreamCreateWithPriority(&result, CU_STREAM_NON_BLOCKING, 0));
    return result;
  }

  static CUevent record(CUstream on) {
    CUevent event = nullptr;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, on));
    return event;
  }

  static CUdeviceptr allocate(size_t bytes) {
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, bytes));
    return address;
  }

  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) {
    CUdeviceptr address = allocate(values.size() * sizeof(T));
    OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(T), stream));
    OK(cuStreamSynchronize(stream));
    return address;
  }

  template <typename T>
  std::vector<T> download(CUdeviceptr address, size_t count) {
    std::vector<T> values(count);
    OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), stream));
    OK(cuStreamSynchronize(stream));
    return values;
  }

  /// A module whose entry `test` runs `body`. There `out` holds the one parameter, `t` the thread's
  /// number, `mine` is out + 4 t, and h0, r0, d0, p0 and so on are free registers.
  static std::string moduleOf(std::string_view body, std::string_view declarations = "") {
    return fmt::format(R"(.version 8.1
        .target sm_90
        .address_size 64
        {}
        .visible .entry test(.param .u64 .ptr .align 1 argument) {{
          .reg .b16 h<4>; .reg .b32 r<8>, t; .reg .b64 d<4>, out, mine; .reg .pred p<4>;
          ld.param.b64 out, [argument];
          mov.u32 t, %tid.x;
          mad.wide.u32 mine, t, 4, out;
          {}
          ret;
        }})",
                       declarations, body);
  }

  static CUfunction load(const std::string &text) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    OK(cuModuleLoadDataEx(&module, text.c_str(), 0, nullptr, nullptr));
    OK(cuModuleGetFunction(&function, module, "test"));
    return function;
  }

  CUresult launch(CUfunction function, CUdeviceptr out, unsigned threads, unsigned blocks = 1) {
    void *argument = &out;
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, nullptr);
  }

  CUdevice device;
  CUstream stream;
};

class DeviceTest : public testing::Test, public Device {};

inline void *pointer(CUdeviceptr address) { return std::bit_cast<void *>(address); }

/// Checks a call's status, and that the simulator explains it in these words.
#define EXPECT_REFUSED(call, status, words)                                                        \
  do {                                                                                             \
    testing::internal::CaptureStderr();                                                            \
    auto returned = call;                                                                          \
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr(words));                \
    EXPECT_EQ(returned, status);                                                                   \
  } while (false)

} // namespace cudasim
