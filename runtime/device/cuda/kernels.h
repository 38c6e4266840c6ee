#pragma once

#include "runtime/device/cuda/cudnn.h"
#include "runtime/device/cuda/decomposition.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/matmul.h"
#include "runtime/device/cuda/ptx_module.h"

#include <optional>

namespace dtc::cuda {

/// The plan's kernels. A library is loaded only if a launch needs it.
class Kernels {
public:
  Kernels(const fb::PlanT &plan, std::string path, const Gpu &gpu, Group &ranks, Streams &streams);

  /// Called for every launch of the plan before any runs. An error names the kernel.
  void prepare(const fb::LaunchT &launch, fb::Stream stream);
  void run(const fb::LaunchT &launch, CUstream stream) {
    kernels_[launch.kernel]->run(launch, stream);
  }

private:
  void loadLibraryOf(const fb::KernelT &kernel);
  std::unique_ptr<Kernel> make(const fb::KernelT &kernel);

  const fb::PlanT &plan_;
  std::string path_;
  const Gpu &gpu_;
  Group &ranks_;
  Memory memory_;
  Streams &streams_;
  std::optional<PtxModule> generated_;
  std::optional<MatmulLibrary> matmuls_;
  std::optional<CudnnHandle> cudnn_;
  CudnnDevice cudnnDevice_;
  std::optional<DecompositionLibrary> decompositions_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

} // namespace dtc::cuda
