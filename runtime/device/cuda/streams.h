#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/comm/timeout.h"
#include "runtime/device/cuda/driver.h"
#include "support/function_ref.h"

#include <array>
#include <map>
#include <optional>
#include <set>

namespace dtc::cuda {

/// The plan's streams and events, and the graphs that replay its segments.
///
/// Between segments, Compute comes after all the plan's work so far. Inside one, another stream
/// forks from the segment's start when it is first used, and it joins Compute at the end. That is
/// the shape that capture demands, and it makes an event of an earlier segment already reached.
class Streams {
public:
  /// `watch` is called during each wait and after it, and ends the wait by throwing.
  explicit Streams(std::function<void(Stopwatch &waited)> watch);

  /// For work outside a segment.
  CUstream compute() const { return streamOf(fb::Stream::Compute); }
  CUstream copy() const { return streamOf(fb::Stream::Copy); }

  /// See Device::runSegment. The first run issues the work directly, so that the libraries load
  /// their kernels and connect their ranks outside a capture. The second captures it.
  void runSegment(const void *key, FunctionRef<void()> issue);
  /// For work inside a segment.
  CUstream use(fb::Stream stream);
  void signal(int event, fb::Stream stream);
  void wait(int event, fb::Stream stream);
  /// Says that the segment being issued waits for the GPU, so that no graph can replay it.
  void forgoCapture() { uncaptured_.insert(segment_); }

  /// Polls, because a thread that is blocked in the driver cannot see that another rank has failed.
  void await(const Event &event) const;
  /// Waits for all work so far.
  void drain() const;
  /// The same for a run that has failed, without `watch`. Returns false if the GPU stays busy.
  bool drainWithin(Seconds limit) const;
  /// While true, every segment is issued directly.
  void suspendGraphs(bool isSuspended) { areGraphsSuspended_ = isSuspended; }
  /// NCCL does not let go of a communicator while a graph refers to it.
  void forgetGraphs() { graphs_.clear(); }

private:
  CUstream streamOf(fb::Stream stream) const { return streams_[static_cast<size_t>(stream)]; }
  void issueJoined(FunctionRef<void()> issue);
  CUgraph capture(FunctionRef<void()> issue);

  std::function<void(Stopwatch &)> watch_;
  bool usesGraphs_;
  bool areGraphsSuspended_ = false;
  std::array<Owned<CUstream>, 4> streams_;
  Event fork_, join_, drained_;
  std::map<int, Event> events_;
  /// Of the segment that is being issued.
  std::set<fb::Stream> forked_;
  std::set<int> signalled_;
  const void *segment_ = nullptr;
  std::set<const void *> uncaptured_;
  /// A segment that has run once has an entry with no graph.
  std::map<const void *, std::optional<Owned<CUgraphExec>>> graphs_;
};

} // namespace dtc::cuda
