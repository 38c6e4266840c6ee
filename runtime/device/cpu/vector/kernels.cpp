#include "runtime/device/cpu/vector/kernels.h"

namespace dtc::cpu {

const VectorKernels &VectorKernels::of(const fb::TargetT &target) {
  auto has = [&](auto... features) {
    return ((std::ranges::find(target.features, features) != target.features.end()) && ...);
  };
  if (has("avx512f", "avx512bw", "avx512dq", "avx512vl", "fma"))
    return kAvx512Kernels;
  return has("avx2", "fma", "f16c") ? kAvx2Kernels : kSseKernels;
}

} // namespace dtc::cpu
