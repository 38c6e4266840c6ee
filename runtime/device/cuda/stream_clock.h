#pragma once

#include "runtime/device/cuda/streams.h"

#include <deque>

namespace dtc::cuda {

/// Finds out when the streams reach given points of their work. While one lives, segments are
/// issued directly, since a graph would replay the same marks.
class StreamClock {
public:
  /// Waits for all work so far, and starts at 0.
  explicit StreamClock(Streams &streams) : streams_(streams) {
    streams.drain();
    origin_.recordOn(streams.compute());
    streams.await(origin_);
    streams.suspendGraphs(true);
  }
  StreamClock(const StreamClock &) = delete;
  StreamClock &operator=(const StreamClock &) = delete;
  ~StreamClock() { streams_.suspendGraphs(false); }

  /// Inside a segment.
  void mark(fb::Stream stream) {
    marks_.emplace_back(CU_EVENT_DEFAULT).recordOn(streams_.use(stream));
  }

  /// Waits for all marks, and returns their times in seconds.
  std::vector<double> read() const {
    streams_.drain();
    std::vector<double> seconds;
    for (const Event &mark : marks_) {
      float milliseconds = 0;
      driver().elapsedTime(&milliseconds, origin_, mark);
      seconds.push_back(milliseconds / 1e3);
    }
    return seconds;
  }

private:
  Streams &streams_;
  Event origin_{CU_EVENT_DEFAULT};
  std::deque<Event> marks_;
};

} // namespace dtc::cuda
