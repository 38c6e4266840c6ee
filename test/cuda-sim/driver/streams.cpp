// The driver's streams, events and graphs.
#include "test/cuda-sim/driver/entry.h"

using namespace cudasim;

namespace {

struct Event {
  /// Empty until it is first recorded.
  std::optional<Mark> mark;
  bool queried = false;
  bool isTimed = false;
  uint64_t launchesBeforeRecord = 0;
  /// When the stream reached its latest record.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct Executable {
  Graph graph;
  /// Its launches follow each other, on whatever streams.
  Mark lastLaunch;
};

using Events = Handles<CUevent, Event, CUDA_ERROR_INVALID_HANDLE>;
using Graphs = Handles<CUgraph, Graph, CUDA_ERROR_INVALID_VALUE>;
using Executables = Handles<CUgraphExec, Executable, CUDA_ERROR_INVALID_VALUE>;

TaskRef taskOf(const Event &event) {
  Mark mark = event.mark.value_or(Mark{});
  constexpr const char *kCause = "the event was last recorded in a capture";
  if (mark.isCapturing())
    mark.capture->invalidate(CUDA_ERROR_CAPTURED_EVENT, kCause);
  require(!mark.capture, CUDA_ERROR_CAPTURED_EVENT, kCause);
  checkNoCaptureForbids();
  return mark.task;
}

} // namespace

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int /*priority*/) {
  // A priority is only a hint, so the order of work ignores it.
  return contextCall(__func__, [&] {
    requireValue(flags <= CU_STREAM_NON_BLOCKING, "unknown flags {:#x}", flags);
    *stream = Stream::create();
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return contextCall(__func__, [&] { Stream::destroy(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return contextCall(__func__, [&] {
    TaskRef task = Stream::get(stream).lastTask();
    checkNoCaptureForbids();
    gpu().waitFor(task);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return contextCall(__func__, [&] {
    require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_NOT_SUPPORTED, "flags are not simulated");
    Stream &stream = Stream::get(handle);
    if (const std::optional<Mark> &mark = Events::get(event).mark)
      stream.wait(*mark);
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return contextCall(__func__, [&] {
    requireValue((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0,
                 "flags {:#x} are not simulated", flags);
    *event = Events::add({.isTimed = (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return contextCall(__func__, [&] { Events::remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return contextCall(__func__, [&] {
    Event &event = Events::get(handle);
    if (event.isTimed) {
      event.time = std::make_shared<std::chrono::steady_clock::time_point>();
      Stream::get(stream).enqueue([time = event.time] {
        *time = std::chrono::steady_clock::now() + gpu().pretendedTime;
        return true;
      });
    }
    event.mark = Stream::get(stream).mark();
    event.queried = false;
    event.launchesBeforeRecord = gpu().statistics.launches();
  });
}

// dtc asks for it by the name that every driver has.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return contextCall(__func__, [&] {
    auto timeOf = [](const Event &event) {
      require(event.time != nullptr, CUDA_ERROR_INVALID_HANDLE,
              "the event measures no time, or was never recorded");
      require(taskOf(event)->done, CUDA_ERROR_NOT_READY, "");
      return *event.time;
    };
    const auto elapsed = timeOf(Events::get(end)) - timeOf(Events::get(start));
    *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

CUresult cuEventQuery(CUevent handle) {
  return contextCall(__func__, [&] {
    Event &event = Events::get(handle);
    TaskRef task = taskOf(event);
    if (!task)
      return;
    if (!task->done && !std::exchange(event.queried, true)) {
      ++gpu().statistics.hostSynchronisations;
      gpu().statistics.drains += gpu().statistics.launches() == event.launchesBeforeRecord;
      require(gpu().scheduler.random() % 2 == 0, CUDA_ERROR_NOT_READY, "");
    }
    require(gpu().runUntil([&] { return task->done; }, std::chrono::milliseconds(10)),
            CUDA_ERROR_NOT_READY, "");
    gpu().scheduler.observe(*task);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return contextCall(__func__, [&] { gpu().waitFor(taskOf(Events::get(event))); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return contextCall(__func__, [&] { Stream::get(stream).beginCapture(mode); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  return contextCall(__func__, [&] {
    *graph = nullptr;
    *graph = Graphs::add(Stream::get(stream).endCapture());
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return contextCall(__func__, [&] { Graphs::remove(graph); });
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  return contextCall(__func__, [&] {
    requireValue((flags & ~uint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY}) == 0,
                 "flags {:#x} are not simulated", flags);
    *executable = Executables::add({Graphs::get(graph)});
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return contextCall(__func__, [&] {
    Executable &executable = Executables::get(handle);
    Stream::get(stream).launch(executable.graph, executable.lastLaunch);
    ++gpu().statistics.graphLaunches;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return contextCall(__func__, [&] { Executables::remove(executable); });
}
