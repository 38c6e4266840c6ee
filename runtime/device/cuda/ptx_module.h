#pragma once

#include "runtime/device/cuda/kernel.h"

#include <memory>

namespace dtc::cuda {

/// The plan's generated code, which the driver compiles for this GPU.
class PtxModule {
public:
  PtxModule(const std::vector<uint8_t> &ptx, const std::string &path);

  /// The kernel must not outlive the module.
  std::unique_ptr<Kernel> kernel(const fb::GeneratedT &generated, const Memory &memory) const;

private:
  Owned<CUmodule> module_;
};

} // namespace dtc::cuda
