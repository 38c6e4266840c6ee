// What the executor needs from the processor of one rank.
#pragma once

#include "runtime/comm/collectives.h"
#include "support/function_ref.h"

#include <cstddef>
#include <span>
#include <string>

namespace dtc {

/// Owns the rank's arena and offload memory, the plan's kernels and the way to the other ranks'
/// devices. Work may still be running when its call returns. Outside a segment, it comes after all
/// that was issued before.
class Device {
public:
  /// These two get the place of a span in its list, and the span's bytes in host memory.
  using Filler = FunctionRef<void(size_t index, std::byte *bytes)>;
  using Reader = FunctionRef<void(size_t index, const std::byte *bytes)>;

  virtual ~Device() = default;

  /// For people: the processor and how it is used.
  virtual std::string description() const = 0;
  /// The most memory that the rank has held so far, as measured.
  virtual int64_t peakBytes() const = 0;
  /// The arena's address on the device, for collectives. The host may be unable to read it.
  virtual std::byte *arena() = 0;
  virtual Collectives &collectives() = 0;

  /// These three wait for the device, and so have no place in an ordinary step.
  virtual void write(int64_t offset, std::span<const std::byte> data) = 0;
  virtual void read(int64_t offset, std::span<std::byte> data) = 0;
  virtual void fill(const fb::Span &span, std::byte value) = 0;
  /// So do these two, whose offsets lie in offload memory.
  virtual void writeOffloaded(int64_t offset, std::span<const std::byte> data) = 0;
  virtual void readOffloaded(int64_t offset, std::span<std::byte> data) = 0;

  /// How many downloads may be unfinished when the next run of a program begins. The host prepares
  /// that run while the device works on those.
  virtual int runsAhead() const = 0;
  /// Stores a program's scalars and inputs, or some of them.
  virtual void upload(std::span<const fb::Span> spans, Filler fill) = 0;
  /// Asks for a program's results as they are after the work so far.
  virtual void requestDownload(std::span<const fb::Span> spans) = 0;
  /// Waits for the oldest unfinished request, and for no later work.
  virtual void finishDownload(Reader read) = 0;
  /// Asks for a loop's limit or a branch's predicate, as it is after the work so far.
  virtual void requestCondition(const fb::Span &span) = 0;
  /// Waits for the latest request for these bytes, and for no later work, which must not have
  /// changed them. Returns them as an integer.
  virtual int64_t awaitCondition(const fb::Span &span) = 0;
  /// Stores an i64 on the Compute stream, without waiting. It may be inside a segment or not.
  virtual void storeCounter(int64_t offset, int64_t value) = 0;

  /// Does the work that `commands` issues through the functions below and through collectives().
  /// One `key` always stands for the same work, so the device may replay it without asking again.
  /// A command's buffers may change as soon as the function that got it returns.
  virtual void runSegment(const void *key, FunctionRef<void()> commands) = 0;
  /// Names the model's module that the next commands belong to, for profilers.
  virtual void label(const std::string &module) = 0;
  virtual void launch(const fb::LaunchT &launch, fb::Stream stream) = 0;
  virtual void copy(const fb::CopyT &copy, fb::Stream stream) = 0;
  virtual void swapIn(const fb::SwapInT &swapIn, fb::Stream stream) = 0;
  virtual void swapOut(const fb::SwapOutT &swapOut, fb::Stream stream) = 0;
  virtual void signal(int event, fb::Stream stream) = 0;
  virtual void wait(int event, fb::Stream stream) = 0;

  /// Waits for the device and starts a clock. Until endTiming, no segment is replayed.
  virtual void beginTiming() = 0;
  /// Inside a segment: reads the clock when the stream gets here.
  virtual void markTime(fb::Stream stream) = 0;
  /// Waits for the device, and returns each mark's time in seconds.
  virtual std::vector<double> endTiming() = 0;
};

} // namespace dtc
