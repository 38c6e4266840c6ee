#pragma once

#include "runtime/device/cuda/kernel.h"
#include "runtime/device/cuda/tuner.h"

#include <memory>

struct cublasLtContext;

namespace dtc::cuda {

/// Matrix products through cuBLASLt, which the first of these objects loads.
class MatmulLibrary {
public:
  /// `capability` is the GPU's, such as 90.
  MatmulLibrary(const Tuner &tuner, int capability);

  /// `unfused` applies the product's activation, and is null if it has none. The kernel must not
  /// outlive this object.
  std::unique_ptr<Kernel> kernel(const fb::MatmulT &matmul, const Memory &memory,
                                 std::unique_ptr<Kernel> unfused);

private:
  Owned<cublasLtContext *> handle_;
  Tuner tuner_;
  bool fusesActivations_;
};

} // namespace dtc::cuda
