#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/comm/group.h"
#include "runtime/device/cuda/driver.h"

namespace dtc::cuda {

/// The GPU of one rank, with the plan's arena on it. Its context is current on the calling thread.
class Gpu {
public:
  /// Every rank must construct one. Throws unless each has a GPU of its own that can hold and run
  /// the plan, which messages call `path`.
  Gpu(const fb::PlanT &plan, const std::string &path, Group &ranks);

  const std::string &name() const { return name_; }
  /// Ten times its compute capability.
  int capability() const;
  std::byte *arena() const;
  /// The memory in use on the whole GPU: the arena, the driver's and the libraries' own, and that
  /// of any other process.
  int64_t usedBytes() const;

private:
  CUdevice device_;
  std::string name_;
  Owned<CUdevice> context_;
  Owned<CUdeviceptr> arena_;
};

} // namespace dtc::cuda
