// The runtime's own vector code, which is compiled once for each width of vector.
#pragma once

#include "runtime/device/cpu/vector/gemm.h"
#include "runtime/device/cpu/vector/head.h"
#include "runtime/device/cpu/vector/implicit_gemm.h"

namespace dtc::cpu {

/// Each runs on the calling thread.
struct VectorKernels {
  /// The widest that the plan's target has, so that a plan gives the same bits on any processor.
  static const VectorKernels &of(const fb::TargetT &target);

  /// Computes one block of queries of the output, or else all the gradients.
  void (*attend)(const Head &head, int64_t block, float *scratch);
  /// With patches, and with Winograd's tiles of 2 and of 4.
  std::array<void (*)(const ImplicitGemm &problem, const ImplicitGemm::Item &item, float *scratch),
             3>
      convolve;
  GemmKernels gemm;
};

extern const VectorKernels kSseKernels, kAvx2Kernels, kAvx512Kernels;

} // namespace dtc::cpu
