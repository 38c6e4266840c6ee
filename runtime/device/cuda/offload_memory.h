#pragma once

#include "runtime/device/cuda/driver.h"
#include "support/text.h"

#include <cstring>

namespace dtc::cuda {

/// A GPU's offload memory: zeros in pinned host memory, which copies reach without the host's help.
class OffloadMemory {
public:
  OffloadMemory(int64_t bytes, const std::string &path) : memory_(allocate(bytes, path)) {
    std::memset(memory_.get(), 0, bytes);
  }

  std::byte *at(int64_t offset) const { return static_cast<std::byte *>(memory_.get()) + offset; }

private:
  static Owned<void *> allocate(int64_t bytes, const std::string &path) {
    try {
      return {driver().cuMemAllocHost, driver().cuMemFreeHost, std::max<int64_t>(bytes, 1)};
    } catch (const RunError &error) {
      throw RunError("{}: cannot pin the {} of host memory that each rank offloads to: {}", path,
                     formatBytes(bytes), error.what());
    }
  }

  Owned<void *> memory_;
};

} // namespace dtc::cuda
