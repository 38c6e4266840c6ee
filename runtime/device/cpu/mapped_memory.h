#pragma once

#include <cstddef>
#include <cstdint>

namespace dtc::cpu {

/// Zeroed memory that starts at a huge page, and lies on such pages where the system has them.
class MappedMemory {
public:
  static constexpr int64_t kHugePageBytes = int64_t{2} << 20;

  /// If there is no room, `start()` is null.
  explicit MappedMemory(int64_t bytes);
  MappedMemory(const MappedMemory &) = delete;
  MappedMemory &operator=(const MappedMemory &) = delete;
  ~MappedMemory();

  std::byte *start() const { return start_; }

private:
  size_t mappedBytes_;
  void *mapping_;
  std::byte *start_ = nullptr;
};

/// At least so many floats, which all kernels that the calling thread launches share.
float *scratchOf(int64_t floats);

} // namespace dtc::cpu
