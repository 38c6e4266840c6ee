// Streams, events and the capture of graphs.
#pragma once

#include "test/cuda-sim/device/gpu.h"

#include <thread>

namespace cudasim {

struct Graph {
  struct Node {
    Work work;
    uint64_t lane;
    /// Earlier nodes.
    std::vector<size_t> dependencies;
  };
  /// Every node comes after the first and before the last.
  std::vector<Node> nodes;
};

struct Capture {
  enum State { Active, Invalidated, Ended };

  /// Refuses the call, and spoils the capture.
  [[noreturn]] void invalidate(CUresult status, std::string_view cause);

  State state = Active;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  uint64_t origin;
  Graph graph;
};

/// A point that later work can wait for: a task, or a node of a graph that is being captured.
struct Mark {
  bool isCapturing() const { return capture && capture->state != Capture::Ended; }

  TaskRef task;
  std::shared_ptr<Capture> capture;
  size_t node = 0;
};

class Stream {
public:
  static CUstream create();
  /// Its pending work still runs.
  static void destroy(CUstream handle);
  /// Refuses the default streams, which are not simulated.
  static Stream &get(CUstream handle);

  void enqueue(Work work);
  /// `last` is the previous work of some series, such as a communicator's, which this follows.
  void enqueueInSeries(Work work, Mark &last);
  void launch(const Graph &graph, Mark &lastLaunch);

  Mark mark() const;
  void wait(const Mark &mark);
  /// For the host to wait for. Refuses during a capture.
  TaskRef lastTask() const;

  void beginCapture(CUstreamCaptureMode mode);
  Graph endCapture();
  /// Null unless it is being captured.
  Capture *capture() const { return end.isCapturing() ? end.capture.get() : nullptr; }

private:
  void append(Work work, const Mark &also);

  uint64_t lane = 0;
  Mark end;
};

/// For calls such as cuMemAlloc, which a graph would not replay.
void checkNoCaptureForbids();

} // namespace cudasim
