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

float *scratchOf(int64_t floats) {
  struct alignas(kWidestLanes * sizeof(float)) Line {
    std::array<float, kWidestLanes> floats;
  };
  thread_local std::vector<Line> lines;
  if (const size_t count = divideUp(floats, kWidestLanes); count > lines.size()) {
    lines = std::vector<Line>();
    lines.resize(count);
  }
  return reinterpret_cast<float *>(lines.data());
}

} // namespace dtc::cpu
