#pragma once

#include "test/cuda-sim/ptx/kernel.h"

#include <memory>

namespace cudasim {

using ptx::Region;

/// Device memory and pinned host memory. Both start as NaN.
///
/// Device addresses are not canonical on the host, so using one there crashes. They are never
/// reused, far apart, and aligned to 256 bytes but no more.
class Memory final : public ptx::GlobalMemory {
public:
  uint64_t allocate(uint64_t bytes);
  void *allocatePinned(uint64_t bytes);
  /// These return whether the address was the start of such an allocation.
  bool free(uint64_t address);
  bool freePinned(void *pointer);
  void freeAll();

  static bool isDeviceAddress(uint64_t address) { return address >= kFirstDeviceAddress; }
  Region regionAt(uint64_t address) const override;
  bool holds(uint64_t address, uint64_t bytes) const {
    return regionAt(address).holds(address, bytes);
  }
  /// Where the host keeps the range. Throws Fault unless one allocation holds it.
  std::byte *at(uint64_t address, uint64_t bytes, std::string_view what) const;

  uint64_t deviceBytes = 0, pinnedBytes = 0;

private:
  static constexpr uint64_t kFirstDeviceAddress = uint64_t{0xD0} << 52;

  struct Allocation {
    explicit Allocation(uint64_t bytes);
    std::unique_ptr<std::byte, void (*)(void *)> data;
    uint64_t bytes;
  };
  bool release(uint64_t address, uint64_t &total);

  std::map<uint64_t, Allocation> allocations;
  uint64_t nextAddress = kFirstDeviceAddress + 256;
};

inline uint64_t addressOf(const void *pointer) { return reinterpret_cast<uint64_t>(pointer); }

struct Range {
  bool overlaps(const Range &other) const {
    return std::max(address, other.address) <
           std::min(address + bytes, other.address + other.bytes);
  }
  uint64_t address = 0, bytes = 0;
};

} // namespace cudasim
