#pragma once

#include "support/file.h"

#include <span>

namespace dtc::cpu {

/// The CPU's offload memory. It is read and written, never mapped, so none of it is resident. The
/// file has no name, so it goes with the process, however that ends.
class OffloadFile {
public:
  /// Makes `folder` if need be, and reserves `bytes` of zeros on its disk.
  OffloadFile(std::string folder, int64_t bytes);

  /// Several threads may call these at once.
  void read(int64_t offset, std::span<std::byte> data) const;
  void write(int64_t offset, std::span<const std::byte> data) const;

private:
  std::string folder_;
  Descriptor file_;
};

} // namespace dtc::cpu
