#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/device/cuda/driver.h"

#include <limits>

namespace dtc::cuda {

/// The device's memory, as kernels see it.
struct Memory {
  std::byte *arena = nullptr;
  /// Null if it is empty.
  std::byte *workspace = nullptr;
  size_t workspaceBytes = 0;
};

/// One of the plan's kernels, ready to run.
class Kernel {
public:
  virtual ~Kernel() = default;

  /// Called for every launch of the plan before any runs, so that none fails while training.
  virtual void prepare(const fb::LaunchT & /*launch*/) {}
  virtual void run(const fb::LaunchT &launch, CUstream stream) = 0;
};

/// The factors of `result = alpha * product + beta * result`, which the libraries read as f64 for
/// f64 tensors and as f32 for all others.
struct Overwrite {
  explicit Overwrite(fb::DType dtype) {
    static constexpr float kFloats[] = {1, 0};
    static constexpr double kDoubles[] = {1, 0};
    const bool isDouble = dtype == fb::DType::F64;
    alpha = isDouble ? static_cast<const void *>(&kDoubles[0]) : &kFloats[0];
    beta = isDouble ? static_cast<const void *>(&kDoubles[1]) : &kFloats[1];
  }

  const void *alpha;
  const void *beta;
};

/// For the libraries' parameters that are `int`.
inline int narrow(int64_t size) {
  if (size > std::numeric_limits<int>::max())
    throw RunError("{} is too large a size for one call on the GPU", size);
  return static_cast<int>(size);
}

} // namespace dtc::cuda
