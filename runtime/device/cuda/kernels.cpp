#include "runtime/device/cuda/kernels.h"

#include "runtime/device/cuda/attention.h"
#include "runtime/device/cuda/convolution.h"

namespace dtc::cuda {

Kernels::Kernels(const fb::PlanT &plan, std::string path, const Gpu &gpu, Group &ranks,
                 Streams &streams)
    : plan_(plan), path_(std::move(path)), gpu_(gpu), ranks_(ranks), memory_{gpu.arena()},
      streams_(streams), cudnnDevice_{gpu.capability(), plan.deterministic},
      kernels_(plan.kernels.size()) {
  if (plan.workspace && plan.workspace->bytes() > 0) {
    memory_.workspace = memory_.arena + plan.workspace->offset();
    memory_.workspaceBytes = plan.workspace->bytes();
  }
}

void Kernels::prepare(const fb::LaunchT &launch, fb::Stream stream) {
  const fb::KernelT &definition = *plan_.kernels[launch.kernel];
  loadLibraryOf(definition);
  try {
    if (!definition.body.AsGenerated() && stream != fb::Stream::Compute)
      throw InputError("the plan is invalid: only the Compute stream has a workspace");
    std::unique_ptr<Kernel> &kernel = kernels_[launch.kernel];
    if (!kernel)
      kernel = make(definition);
    kernel->prepare(launch);
  } catch (const InputError &error) {
    throw InputError("{}: kernel '{}': {}", path_, definition.name, error.what());
  } catch (const RunError &error) {
    throw RunError("{}: kernel '{}': {}", path_, definition.name, error.what());
  }
}

void Kernels::loadLibraryOf(const fb::KernelT &kernel) {
  if (kernel.body.AsGenerated() && !generated_)
    generated_.emplace(plan_.target->code, path_);
  if (kernel.body.AsMatmul() && !matmuls_)
    matmuls_.emplace(Tuner(gpu_, ranks_, streams_, plan_.deterministic), gpu_.capability());
  if ((kernel.body.AsConvolution() || kernel.body.AsAttention()) && !cudnn_)
    cudnnDevice_.handle = cudnn_.emplace(streams_.compute());
  if (kernel.body.AsDecomposition() && !decompositions_)
    decompositions_.emplace(streams_);
}

std::unique_ptr<Kernel> Kernels::make(const fb::KernelT &kernel) {
  if (const auto *matmul = kernel.body.AsMatmul()) {
    if (matmul->activation == fb::Activation::None)
      return matmuls_->kernel(*matmul, memory_, nullptr);
    const fb::KernelT &unfused = *plan_.kernels[matmul->unfused];
    loadLibraryOf(unfused);
    return matmuls_->kernel(*matmul, memory_, make(unfused));
  }
  if (const auto *convolution = kernel.body.AsConvolution())
    return makeConvolutionKernel(cudnnDevice_, *convolution, memory_);
  if (const auto *attention = kernel.body.AsAttention())
    return makeAttentionKernel(cudnnDevice_, *attention, memory_);
  if (const auto *decomposition = kernel.body.AsDecomposition())
    return decompositions_->kernel(*decomposition, memory_);
  return generated_->kernel(*kernel.body.AsGenerated(), memory_);
}

} // namespace dtc::cuda
