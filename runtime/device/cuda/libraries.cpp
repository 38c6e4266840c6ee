// One build serves CUDA 12 and 13, because the functions, structs and constants that dtc uses are
// the same in both. Libraries of the two may even meet in one process.
#include "runtime/device/cuda/libraries.h"

#include "runtime/device/cuda/cuda_device.h"
#include "runtime/device/cuda/driver.h"
#include "runtime/device/cuda/library_search.h"

#include <filesystem>
#include <fmt/ranges.h>
#include <mutex>

namespace dtc::cuda {
namespace {

constexpr auto kForGood = SharedLibrary::Lifetime::Process;

std::mutex loadedMutex;
std::vector<LoadedLibrary> loaded;

void record(const char *name, const std::string &version, const SharedLibrary &library) {
  const std::scoped_lock lock(loadedMutex);
  loaded.push_back({name, version, library.path()});
}

/// "9.19.0" for 91900. cuSOLVER counts its major versions in thousands instead.
std::string threePartVersion(size_t version, size_t majorUnit = 10000) {
  return fmt::format("{}.{}.{}", version / majorUnit, version % majorUnit / 100, version % 100);
}

template <typename Function>
Function *functionOf(const SharedLibrary &library, const char *name) {
  Function *function = library.find<Function>(name);
  if (function == nullptr)
    throw RunError("{} is too old: it lacks the function {}", library.path(), name);
  return function;
}

/// Calls a function that gives a version through its one argument.
int versionFrom(const SharedLibrary &library, const char *name) {
  int version = 0;
  functionOf<int(int *)>(library, name)(&version);
  return version;
}

/// `failure` starts the message, and `package` is the wheel that has the library.
SharedLibrary open(const std::vector<std::string> &names, const std::string &failure,
                   std::string_view package) {
  const std::optional<std::string> file = findLibrary(names);
  if (!file)
    throw RunError("{}: there is no {} in {}; install it, for example with `pip install {}`",
                   failure, fmt::join(names, " or "), kSearchedPlaces, package);
  return {*file, kForGood, failure};
}

bool driverRunsCuda13() { return driverVersion() >= 13000; }

/// Within one major version of CUDA, a library runs on a driver that is older than itself.
void requireDriverFor(int cudaMajor, const char *name, const SharedLibrary &library) {
  if (driverVersion() / 1000 < cudaMajor)
    throw RunError("NVIDIA's driver is too old: it supports CUDA {}, but {} needs CUDA {} ({}); "
                   "update the driver, or install the libraries for CUDA 12",
                   formatVersion(driverVersion()), name, cudaMajor, library.path());
}

/// For a library whose file has one name for CUDA 12 and another for 13. Where a place has both,
/// the newest that the driver runs is taken.
SharedLibrary openEither(const char *name, const char *forCuda12, const char *forCuda13,
                         const std::string &failure, const std::string &package) {
  SharedLibrary library = driverRunsCuda13()
                              ? open({forCuda13, forCuda12}, failure, package)
                              : open({forCuda12, forCuda13}, failure, package + "-cu12");
  requireDriverFor(library.path().ends_with(forCuda13) ? 13 : 12, name, library);
  return library;
}

std::optional<SharedLibrary> openIfInstalled(const std::string &name) {
  const std::optional<std::string> file = findLibrary({&name, 1});
  if (!file)
    return std::nullopt;
  return SharedLibrary(*file, kForGood,
                       fmt::format("cuDNN needs {}, which cannot be loaded", name));
}

/// Once a library is loaded, whoever opens it by name gets that copy.
void loadCompanionsOfCudnn(int cudaMajor) {
  if (const auto nvrtc = openIfInstalled(fmt::format("libnvrtc.so.{}", cudaMajor))) {
    int major = 0, minor = 0;
    functionOf<int(int *, int *)>(*nvrtc, "nvrtcVersion")(&major, &minor);
    const std::string version = fmt::format("{}.{}", major, minor);
    // NVRTC opens this second file by name too, and does not look in its own folder.
    const std::filesystem::path builtins =
        std::filesystem::path(nvrtc->path()).replace_filename("libnvrtc-builtins.so." + version);
    const SharedLibrary staysLoaded(builtins, kForGood, "cuDNN needs NVRTC, which is incomplete");
    record("NVRTC", version, *nvrtc);
  }
  if (const auto runtime = openIfInstalled(fmt::format("libcudart.so.{}", cudaMajor))) {
    // Where both major versions are installed, cudnn-frontend would take the older one and warn.
    setenv("CUDNN_FRONTEND_CUDART_LIB_NAME", runtime->path().c_str(), /*replace=*/0);
    record("CUDA runtime", formatVersion(versionFrom(*runtime, "cudaRuntimeGetVersion")), *runtime);
  }
}

} // namespace

SharedLibrary loadCublasLt() {
  SharedLibrary library = openEither(
      "cuBLASLt", "libcublasLt.so.12", "libcublasLt.so.13",
      "the plan's matrix products need cuBLASLt, which cannot be loaded", "nvidia-cublas");
  const size_t version = functionOf<size_t()>(library, "cublasLtGetVersion")();
  record("cuBLASLt", threePartVersion(version), library);
  return library;
}

SharedLibrary loadCudnn() {
  SharedLibrary library = open({"libcudnn.so.9"}, "the plan needs cuDNN, which cannot be loaded",
                               driverRunsCuda13() ? "nvidia-cudnn-cu13" : "nvidia-cudnn-cu12");
  const auto cudaMajor =
      static_cast<int>(functionOf<size_t()>(library, "cudnnGetCudartVersion")() / 1000);
  requireDriverFor(cudaMajor, "cuDNN", library);
  record("cuDNN", threePartVersion(functionOf<size_t()>(library, "cudnnGetVersion")()), library);
  loadCompanionsOfCudnn(cudaMajor);
  return library;
}

SharedLibrary loadCusolver() {
  SharedLibrary library = openEither(
      "cuSOLVER", "libcusolver.so.11", "libcusolver.so.12",
      "the optimizer's decompositions need cuSOLVER, which cannot be loaded", "nvidia-cusolver");
  record("cuSOLVER", threePartVersion(versionFrom(library, "cusolverGetVersion"), 1000), library);
  return library;
}

SharedLibrary loadNccl() {
  SharedLibrary library =
      open({"libnccl.so.2"}, "a plan for several GPUs needs NCCL, which cannot be loaded",
           driverRunsCuda13() ? "nvidia-nccl-cu13" : "nvidia-nccl-cu12");
  record("NCCL", threePartVersion(versionFrom(library, "ncclGetVersion")), library);
  return library;
}

std::vector<LoadedLibrary> loadedLibraries() {
  std::vector<LoadedLibrary> all = {
      {"CUDA driver", formatVersion(driverVersion()), driver().library.path()}};
  const std::scoped_lock lock(loadedMutex);
  all.insert(all.end(), loaded.begin(), loaded.end());
  return all;
}

} // namespace dtc::cuda
