#include "runtime/device/cpu/mapped_memory.h"

#include <memory>
#include <new>
#include <optional>
#include <sys/mman.h>

namespace dtc::cpu {

MappedMemory::MappedMemory(int64_t bytes)
    : mappedBytes_(bytes + 2 * kHugePageBytes),
      mapping_(
          mmap(nullptr, mappedBytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (mapping_ == MAP_FAILED)
    return;
  void *aligned = mapping_;
  size_t space = mappedBytes_;
  start_ = static_cast<std::byte *>(std::align(kHugePageBytes, bytes, aligned, space));
  madvise(start_, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

MappedMemory::~MappedMemory() {
  if (start_)
    munmap(mapping_, mappedBytes_);
}

// On small pages, parts of a block that should fill the cache would compete for the same sets.
float *scratchOf(int64_t floats) {
  constexpr int64_t kPageFloats = MappedMemory::kHugePageBytes / sizeof(float);
  thread_local std::optional<MappedMemory> memory;
  thread_local int64_t pages = 0;
  if (!memory || floats > pages * kPageFloats) {
    pages = floats / kPageFloats + 1;
    if (!memory.emplace(pages * MappedMemory::kHugePageBytes).start()) {
      memory.reset();
      throw std::bad_alloc();
    }
  }
  return reinterpret_cast<float *>(memory->start());
}

} // namespace dtc::cpu
