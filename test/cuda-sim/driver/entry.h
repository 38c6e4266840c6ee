#pragma once

#include "test/cuda-sim/device/handles.h"
#include "test/cuda-sim/device/stream.h"

namespace cudasim {

/// Runs the body of one of the driver's entry points.
template <typename Body>
CUresult driverCall(const char *name, Body body, std::string_view detail = {}) {
  return enter(name, CUDA_ERROR_UNKNOWN, body, detail);
}

/// The same, for one that needs a working context.
template <typename Body>
CUresult contextCall(const char *name, Body body, std::string_view detail = {}) {
  return driverCall(
      name,
      [&] {
        gpu().checkContext();
        body();
      },
      detail);
}

template <typename... Args>
void requireValue(bool condition, fmt::format_string<Args...> format, Args &&...args) {
  require(condition, CUDA_ERROR_INVALID_VALUE, format, std::forward<Args>(args)...);
}

} // namespace cudasim
