#pragma once

#include "runtime/device/cuda/kernel.h"

#include <memory>

struct cublasLtContext;

namespace dtc::cuda {

/// Matrix products through cuBLASLt, which the first of these objects loads.
class MatmulLibrary {
public:
  MatmulLibrary();

  /// The kernel must not outlive this object.
  std::unique_ptr<Kernel> kernel(const fb::MatmulT &matmul, const Memory &memory) const;

private:
  Owned<cublasLtContext *> handle_;
};

} // namespace dtc::cuda
