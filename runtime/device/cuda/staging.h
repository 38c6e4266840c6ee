#pragma once

#include "runtime/device/cuda/streams.h"
#include "runtime/device/device.h"

namespace dtc::cuda {

/// Carries each run's scalars and inputs to the GPU and its results back, through two sets of
/// pinned buffers: the host works on one while the GPU uses the other.
///
/// The running step may still be using the inputs' place in the arena. So they cross the bus on the
/// Copy stream, into the plan's `staging` buffer, and move to their places when their own step
/// starts.
class Staging {
public:
  Staging(const fb::PlanT &plan, const std::string &path, std::byte *arena, const Streams &streams);

  /// These are Device's.
  void upload(std::span<const fb::Span> spans, Device::Filler fill);
  void requestDownload(std::span<const fb::Span> spans);
  void finishDownload(Device::Reader read);
  void requestCondition(const fb::Span &span);
  int64_t awaitCondition(const fb::Span &span) const;

private:
  /// Pinned memory, and the end of the last copy that used it.
  struct Buffer {
    explicit Buffer(int64_t bytes);
    std::byte *at(size_t index) const {
      return static_cast<std::byte *>(memory.get()) + offsets[index];
    }

    Owned<void *> memory;
    std::vector<int64_t> offsets;
    Event copied;
  };

  CUdeviceptr arena_;
  CUdeviceptr staging_;
  const Streams &streams_;
  Event stagingIsFree_;
  std::array<Buffer, 2> uploads_;
  std::array<Buffer, 2> downloads_;
  /// By their offsets in the arena.
  std::map<int64_t, Buffer> conditions_;
  size_t uploaded_ = 0;
  size_t requested_ = 0;
  size_t downloaded_ = 0;
};

} // namespace dtc::cuda
