#include "runtime/device/cuda/driver.h"

namespace dtc::cuda {

std::string Driver::explain(CUresult status) {
  // The stub fails in every function, those that name errors included.
  if (status == CUDA_ERROR_STUB_LIBRARY)
    return "libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH";
  const char *name = nullptr, *words = nullptr;
  if (driver().cuGetErrorName.unchecked(status, &name) != CUDA_SUCCESS ||
      driver().cuGetErrorString.unchecked(status, &words) != CUDA_SUCCESS)
    return fmt::format("error {}", static_cast<int>(status));
  return fmt::format("{} ({})", words, name);
}

const Driver &driver() {
  static const Driver kDriver;
  return kDriver;
}

int driverVersion() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return version;
}

std::string formatVersion(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

} // namespace dtc::cuda
