// The driver's allocations, copies and fills.
#include "test/cuda-sim/driver/entry.h"

#include <cstring>

using namespace cudasim;

namespace {

void checkDeviceRange(CUdeviceptr address, size_t bytes) {
  requireValue(bytes == 0 ||
                   (Memory::isDeviceAddress(address) && gpu().memory.holds(address, bytes)),
               "{} bytes at {:#x} are not within one allocation on the device", bytes, address);
}

constexpr const char *kCopy = "a copy";

/// The host's side of a copy, which is read or written only when the copy runs. That holds for
/// pageable memory too, as the documentation says only that such a copy might be synchronous.
class HostRange {
public:
  HostRange(const void *pointer, size_t bytes, const Stream &stream)
      : address(addressOf(pointer)), bytes(bytes), pinned(gpu().memory.holds(address, 1)) {
    requireValue(!Memory::isDeviceAddress(address), "{} is a device pointer", pointer);
    requireValue(!pinned || gpu().memory.holds(address, bytes),
                 "{} bytes at {} pass the end of the pinned allocation", bytes, pointer);
    if (pinned)
      return;
    ++gpu().statistics.hostSynchronisations;
    ++gpu().statistics.drains;
    if (Capture *capture = stream.capture())
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the host's memory is not pinned");
  }

  std::byte *use(bool writes) const {
    return pinned ? gpu().use({address, bytes}, writes, kCopy)
                  : std::bit_cast<std::byte *>(address);
  }
  static std::string describe(const void *pointer, size_t bytes) {
    std::scoped_lock lock(gpu().mutex);
    return fmt::format("{} {}", bytes,
                       gpu().memory.holds(addressOf(pointer), 1) ? "pinned" : "pageable");
  }

private:
  uint64_t address;
  size_t bytes;
  bool pinned;
};

template <typename T>
void fill(CUdeviceptr target, T value, size_t count, CUstream stream) {
  checkDeviceRange(target, count * sizeof(T));
  requireValue(target % sizeof(T) == 0, "{:#x} is misaligned", target);
  Stream::get(stream).enqueue([=] {
    std::fill_n(reinterpret_cast<T *>(gpu().write({target, count * sizeof(T)}, "a fill")), count,
                value);
    return true;
  });
}

template <typename Allocate>
auto allocateOrRefuse(size_t bytes, Allocate allocate) {
  checkNoCaptureForbids();
  requireValue(bytes != 0, "the size is 0");
  try {
    return allocate();
  } catch (const std::bad_alloc &) {
    refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot hold {} more bytes", bytes);
  }
}

size_t freeBytes() {
  return gpu().settings.memoryBytes -
         std::min(gpu().settings.memoryBytes, gpu().memory.deviceBytes);
}

} // namespace

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return contextCall(__func__, [&] {
    *free = freeBytes();
    *total = gpu().settings.memoryBytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return contextCall(
      __func__,
      [&] {
        require(bytes <= freeBytes(), CUDA_ERROR_OUT_OF_MEMORY, "");
        *address = allocateOrRefuse(bytes, [&] { return gpu().memory.allocate(bytes); });
        uint64_t &peak = gpu().statistics.peakDeviceBytes;
        peak = std::max(peak, gpu().memory.deviceBytes - gpu().statistics.moduleBytes);
      },
      std::to_string(bytes));
}

CUresult cuMemAllocHost(void **pointer, size_t bytes) {
  return contextCall(
      __func__,
      [&] {
        *pointer = allocateOrRefuse(bytes, [&] { return gpu().memory.allocatePinned(bytes); });
        uint64_t &peak = gpu().statistics.peakPinnedBytes;
        peak = std::max(peak, gpu().memory.pinnedBytes);
      },
      std::to_string(bytes));
}

CUresult cuMemFree(CUdeviceptr address) {
  return contextCall(__func__, [&] {
    checkNoCaptureForbids();
    gpu().waitForAll();
    requireValue(address == 0 || gpu().memory.free(address), "{:#x} is not an allocation", address);
  });
}

CUresult cuMemFreeHost(void *pointer) {
  return contextCall(__func__, [&] {
    checkNoCaptureForbids();
    gpu().waitForAll();
    requireValue(!pointer || gpu().memory.freePinned(pointer), "{} is not an allocation", pointer);
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes, CUstream handle) {
  return contextCall(
      __func__,
      [&] {
        checkDeviceRange(target, bytes);
        Stream &stream = Stream::get(handle);
        stream.enqueue([=, host = HostRange(source, bytes, stream)] {
          std::copy_n(host.use(/*writes=*/false), bytes, gpu().write({target, bytes}, kCopy));
          return true;
        });
      },
      HostRange::describe(source, bytes));
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes, CUstream handle) {
  return contextCall(
      __func__,
      [&] {
        checkDeviceRange(source, bytes);
        Stream &stream = Stream::get(handle);
        stream.enqueue([=, host = HostRange(target, bytes, stream)] {
          std::copy_n(gpu().read({source, bytes}, kCopy), bytes, host.use(/*writes=*/true));
          return true;
        });
      },
      HostRange::describe(target, bytes));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return contextCall(
      __func__,
      [&] {
        checkDeviceRange(target, bytes);
        checkDeviceRange(source, bytes);
        requireValue(!Range{target, bytes}.overlaps({source, bytes}),
                     "the source and target overlap");
        Stream::get(stream).enqueue([=] {
          std::copy_n(gpu().read({source, bytes}, kCopy), bytes,
                      gpu().write({target, bytes}, kCopy));
          return true;
        });
      },
      std::to_string(bytes));
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
  return contextCall(__func__, [&] { fill(target, value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
  return contextCall(__func__, [&] { fill(target, value, count, stream); });
}
