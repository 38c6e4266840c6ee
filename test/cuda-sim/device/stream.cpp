#include "test/cuda-sim/device/stream.h"

#include "test/cuda-sim/device/handles.h"

#include <algorithm>

namespace cudasim {
namespace {

using Streams = Handles<CUstream, Stream, CUDA_ERROR_INVALID_HANDLE>;

std::vector<std::shared_ptr<Capture>> &openCaptures() {
  static auto *captures = new std::vector<std::shared_ptr<Capture>>;
  return *captures;
}

bool leadsAllTo(const Graph &graph, size_t last) {
  std::vector<bool> reaches(graph.nodes.size());
  reaches[last] = true;
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    if (!reaches[node])
      return false;
    for (size_t dependency : graph.nodes[node].dependencies)
      reaches[dependency] = true;
  }
  return true;
}

} // namespace

void Capture::invalidate(CUresult status, std::string_view cause) {
  state = Invalidated;
  refuse(status, "{}", cause);
}

void checkNoCaptureForbids() {
  for (const auto &capture : openCaptures())
    if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        (capture->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL &&
         capture->thread == std::this_thread::get_id()))
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
}

CUstream Stream::create() {
  Stream stream;
  stream.lane = newHandleNumber();
  return Streams::add(stream);
}

void Stream::destroy(CUstream handle) {
  Stream &stream = get(handle);
  if (Capture *capture = stream.capture(); capture && capture->origin == stream.lane) {
    capture->state = Capture::Ended;
    std::erase(openCaptures(), stream.end.capture);
  }
  Streams::remove(handle);
}

Stream &Stream::get(CUstream handle) {
  require(addressOf(handle) > 2, CUDA_ERROR_NOT_SUPPORTED, "the default streams are not simulated");
  return Streams::get(handle);
}

void Stream::append(Work work, const Mark &also) {
  Capture *open = capture();
  if (!open) {
    end = {gpu().scheduler.add(std::move(work), {lane, 0}, {end.task, also.task})};
    return;
  }
  require(open->state == Capture::Active, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
          "an earlier error spoiled the capture");
  std::vector<size_t> dependencies{end.node};
  if (also.capture == end.capture)
    dependencies.push_back(also.node);
  end.node = open->graph.nodes.size();
  open->graph.nodes.push_back({std::move(work), lane, std::move(dependencies)});
}

void Stream::enqueue(Work work) { append(std::move(work), {}); }

void Stream::enqueueInSeries(Work work, Mark &last) {
  append(std::move(work), last);
  last = {capture() ? last.task : end.task, end.capture, end.node};
}

void Stream::launch(const Graph &graph, Mark &lastLaunch) {
  if (Capture *open = capture())
    open->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
  append(nullptr, lastLaunch);
  std::vector<TaskRef> tasks, dependencies;
  for (const Graph::Node &node : graph.nodes) {
    dependencies = {end.task};
    if (!node.dependencies.empty())
      dependencies.clear();
    for (size_t dependency : node.dependencies)
      dependencies.push_back(tasks[dependency]);
    uint64_t branch = node.lane == graph.nodes.front().lane ? 0 : node.lane;
    tasks.push_back(gpu().scheduler.add(node.work, {lane, branch}, dependencies));
  }
  lastLaunch = end = {tasks.back()};
}

Mark Stream::mark() const {
  if (Capture *open = capture()) {
    require(open->state == Capture::Active, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error spoiled the capture");
    return {nullptr, end.capture, end.node};
  }
  return {end.task};
}

void Stream::wait(const Mark &mark) {
  Capture *open = capture();
  if (open && !mark.capture)
    open->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                     "the event was recorded outside the capture");
  if (mark.capture && !mark.isCapturing()) {
    if (open)
      open->state = Capture::Invalidated;
    refuse(CUDA_ERROR_INVALID_VALUE, "the event was last recorded in a capture that has ended");
  }
  if (open && mark.capture != end.capture)
    open->invalidate(CUDA_ERROR_STREAM_CAPTURE_MERGE, "the event belongs to another capture");
  if (!open && mark.capture)
    end = {end.task, mark.capture, mark.node};
  else
    append(nullptr, mark);
}

TaskRef Stream::lastTask() const {
  if (Capture *open = capture())
    open->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
  return end.task;
}

void Stream::beginCapture(CUstreamCaptureMode mode) {
  require(!capture(), CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
  end.capture = std::make_shared<Capture>(Capture{.mode = mode,
                                                  .thread = std::this_thread::get_id(),
                                                  .origin = lane,
                                                  .graph = {{{nullptr, lane}}}});
  end.node = 0;
  openCaptures().push_back(end.capture);
}

Graph Stream::endCapture() {
  Capture *open = capture();
  require(open != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (open->origin != lane)
    open->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
  require(open->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
              open->thread == std::this_thread::get_id(),
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
  std::erase(openCaptures(), end.capture);
  Graph graph = std::move(open->graph);
  require(std::exchange(open->state, Capture::Ended) == Capture::Active,
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture");
  require(leadsAllTo(graph, end.node), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
          "a stream that the capture forked to was not joined again");
  return graph;
}

} // namespace cudasim
