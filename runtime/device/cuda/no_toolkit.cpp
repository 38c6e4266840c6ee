// Stands for the rest of this folder in a build without NVIDIA's headers.
#include "runtime/device/cuda/cuda_device.h"
#include "support/error.h"

namespace dtc::cuda {

std::unique_ptr<Device> openDevice(const fb::PlanT & /*plan*/, const std::string &path,
                                   Group & /*ranks*/) {
  throw InputError("{}: target: this dtc-run was built without the CUDA toolkit and runs CPU plans "
                   "only; build it with CUDA_HOME set, or compile with --target cpu",
                   path);
}

std::optional<std::string> findGpu() { return std::nullopt; }

std::vector<LoadedLibrary> loadedLibraries() { return {}; }

} // namespace dtc::cuda
