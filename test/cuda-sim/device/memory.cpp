#include "test/cuda-sim/device/memory.h"

#include "test/cuda-sim/device/errors.h"

#include <cstring>

namespace cudasim {

Memory::Allocation::Allocation(uint64_t bytes)
    : data(static_cast<std::byte *>(std::aligned_alloc(256, (bytes / 256 + 1) * 256)), std::free),
      bytes(bytes) {
  if (!data)
    throw std::bad_alloc();
  std::memset(data.get(), 0xFF, bytes);
}

uint64_t Memory::allocate(uint64_t bytes) {
  constexpr uint64_t kSpacing = uint64_t{1} << 40;
  allocations.emplace(nextAddress += kSpacing, bytes);
  deviceBytes += bytes;
  return nextAddress;
}

void *Memory::allocatePinned(uint64_t bytes) {
  Allocation allocation(bytes);
  void *pointer = allocation.data.get();
  allocations.emplace(addressOf(pointer), std::move(allocation));
  pinnedBytes += bytes;
  return pointer;
}

bool Memory::release(uint64_t address, uint64_t &total) {
  auto entry = allocations.extract(address);
  if (entry)
    total -= entry.mapped().bytes;
  return !entry.empty();
}

bool Memory::free(uint64_t address) {
  return isDeviceAddress(address) && release(address, deviceBytes);
}

bool Memory::freePinned(void *pointer) {
  return !isDeviceAddress(addressOf(pointer)) && release(addressOf(pointer), pinnedBytes);
}

void Memory::freeAll() {
  allocations.clear();
  deviceBytes = pinnedBytes = 0;
}

Region Memory::regionAt(uint64_t address) const {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return {};
  const auto &[start, allocation] = *std::prev(after);
  return address - start < allocation.bytes ? Region{start, allocation.bytes, allocation.data.get()}
                                            : Region{};
}

std::byte *Memory::at(uint64_t address, uint64_t bytes, std::string_view what) const {
  Region region = regionAt(address);
  if (bytes != 0 && !region.holds(address, bytes))
    throw Fault(Fault::IllegalAddress, "{}, {} bytes at {:#x}, is out of bounds", what, bytes,
                address);
  return bytes == 0 ? nullptr : region.at(address);
}

} // namespace cudasim
