// What the executor needs from the processor of one rank.
#pragma once

#include "runtime/plan/plan_generated.h"

#include <cstddef>
#include <span>
#include <string>

namespace dtc {

/// Owns the rank's arena and the plan's kernels. Work on a stream may still be running when its
/// call returns; `read` and `write` come after all work that was issued before them.
class Device {
public:
  virtual ~Device() = default;

  /// For people: the processor and how it is used.
  virtual std::string description() const = 0;
  /// The most memory that the rank has held so far, as measured.
  virtual int64_t peakBytes() const = 0;
  /// The arena's address on the device, for collectives. The host may be unable to read it.
  virtual std::byte *arena() = 0;

  virtual void write(int64_t offset, std::span<const std::byte> data) = 0;
  virtual void read(int64_t offset, std::span<std::byte> data) = 0;
  virtual void fill(const fb::Span &span, std::byte value) = 0;

  virtual void launch(const fb::LaunchT &launch, fb::Stream stream) = 0;
  virtual void copy(const fb::CopyT &copy, fb::Stream stream) = 0;
  virtual void signal(int event, fb::Stream stream) = 0;
  virtual void wait(int event, fb::Stream stream) = 0;
};

} // namespace dtc
