#include "test/cuda-sim/device/settings.h"

#include "test/cuda-sim/device/errors.h"

#include <cuda.h>
#include <cudnn_version.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>
#include <sstream>

namespace cudasim {
namespace {

template <typename T>
T number(const char *name, T otherwise) {
  const char *text = std::getenv(name);
  if (!text)
    return otherwise;
  const char *end = text + std::strlen(text);
  T value{};
  if (auto parsed = std::from_chars(text, end, value);
      parsed.ec != std::errc() || parsed.ptr != end || value < 0) {
    complain(name, fmt::format("expected a whole number, but found '{}'", text));
    std::_Exit(2);
  }
  return value;
}

/// As in the real driver, the list ends at the first entry that is not a device.
std::vector<int> visibleDevices(int count) {
  std::vector<int> devices;
  const char *list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!list) {
    devices.resize(count);
    std::iota(devices.begin(), devices.end(), 0);
    return devices;
  }
  std::istringstream entries(list);
  for (int device = 0; entries >> device && device >= 0 && device < count; entries.ignore()) {
    if (std::ranges::count(devices, device) != 0)
      return {};
    devices.push_back(device);
  }
  return devices;
}

} // namespace

Settings Settings::fromEnvironment() {
  const char *report = std::getenv("CUDA_SIM_REPORT");
  return {.visibleDevices = cudasim::visibleDevices(number("CUDA_SIM_DEVICES", 8)),
          .memoryBytes = number("CUDA_SIM_MEMORY", uint64_t{16} << 30),
          .capability = number("CUDA_SIM_CAPABILITY", 90),
          .driverVersion = number("CUDA_SIM_DRIVER_VERSION", CUDA_VERSION),
          .cudnnVersion = number("CUDA_SIM_CUDNN_VERSION", CUDNN_VERSION),
          .seed = number("CUDA_SIM_SEED", uint64_t{0}),
          .timeoutSeconds = number("CUDA_SIM_TIMEOUT", 120),
          .failingRank = number("CUDA_SIM_FAILING_RANK", 0),
          .failingCollective = number("CUDA_SIM_FAILING_COLLECTIVE", 0),
          .algorithms = number("CUDA_SIM_ALGORITHMS", 1),
          .activations = static_cast<Activations>(number("CUDA_SIM_ACTIVATIONS", 2)),
          .reportFolder = report ? report : ""};
}

} // namespace cudasim
