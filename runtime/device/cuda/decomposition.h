#pragma once

#include "runtime/device/cuda/kernel.h"
#include "runtime/device/cuda/streams.h"

#include <memory>

struct cusolverDnContext;

namespace dtc::cuda {

/// Decompositions through cuSOLVER, which the first of these objects loads. The host looks at each
/// matrix and at each result, so their segments wait for it and are never captured.
class DecompositionLibrary {
public:
  /// All its kernels run on the Compute stream.
  explicit DecompositionLibrary(Streams &streams);

  /// The kernel must not outlive this object.
  std::unique_ptr<Kernel> kernel(const fb::DecompositionT &decomposition, const Memory &memory);

private:
  Streams &streams_;
  Owned<cusolverDnContext *> handle_;
  /// Host memory, which the kernels share.
  std::vector<double> staging_;
};

} // namespace dtc::cuda
