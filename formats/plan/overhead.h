// The memory that a rank takes besides its arena. docs/memory.md says what it consists of.
#pragma once

#include "formats/plan/plan_generated.h"

#include <algorithm>

namespace dtc {

/// The program, its libraries and threads, shared windows, and buffers for data and checkpoints.
constexpr int64_t kCpuOverheadBytes = int64_t{80} << 20;
/// The context, the libraries' kernels and the graphs. An estimate, not measured on a GPU.
constexpr int64_t kCudaOverheadBytes = int64_t{1024} << 20;
/// The buffers of one of NCCL's communicators. An estimate too.
constexpr int64_t kCommunicatorBytes = int64_t{512} << 20;

/// The most by which a rank's measured peak exceeds its arena.
inline int64_t overheadBytes(const fb::PlanT &plan) {
  if (plan.target->kind == fb::TargetKind::Cpu)
    return kCpuOverheadBytes;
  // Each axis with several ranks has a communicator of its own.
  const int64_t communicators =
      std::ranges::count_if(plan.mesh, [](const auto &axis) { return axis->size > 1; });
  return kCudaOverheadBytes + communicators * kCommunicatorBytes;
}

} // namespace dtc
