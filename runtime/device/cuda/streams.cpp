#include "runtime/device/cuda/streams.h"

namespace dtc::cuda {
namespace {

bool environmentAllowsGraphs() {
  const char *text = std::getenv("DTC_CUDA_GRAPHS");
  const std::string_view value = text && *text != '\0' ? text : "1";
  if (value != "0" && value != "1")
    throw InputError("DTC_CUDA_GRAPHS: expected 0 or 1, but found '{}'", value);
  return value == "1";
}

Owned<CUstream> makeStream(bool isUrgent) {
  int least = 0, greatest = 0;
  driver().cuCtxGetStreamPriorityRange(&least, &greatest);
  return {driver().cuStreamCreateWithPriority, driver().cuStreamDestroy, CU_STREAM_NON_BLOCKING,
          isUrgent ? greatest : least};
}

} // namespace

// A collective goes first, since other GPUs wait for it while it waits for room on this one.
Streams::Streams(std::function<void(Stopwatch &)> watch)
    : watch_(std::move(watch)), usesGraphs_(environmentAllowsGraphs()),
      streams_{makeStream(/*isUrgent=*/false), makeStream(/*isUrgent=*/true),
               makeStream(/*isUrgent=*/false), makeStream(/*isUrgent=*/false)} {}

void Streams::runSegment(const void *key, FunctionRef<void()> issue) {
  const auto [entry, isFirstRun] = graphs_.try_emplace(key);
  segment_ = key;
  if (isFirstRun || !usesGraphs_ || areGraphsSuspended_ || uncaptured_.contains(key))
    return issueJoined(issue);
  std::optional<Owned<CUgraphExec>> &executable = entry->second;
  if (!executable) {
    const Owned<CUgraph> graph(capture(issue), driver().cuGraphDestroy);
    executable.emplace(driver().cuGraphInstantiate, driver().cuGraphExecDestroy, graph.get(),
                       CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  }
  driver().cuGraphLaunch(*executable, compute());
}

void Streams::issueJoined(FunctionRef<void()> issue) {
  forked_.clear();
  signalled_.clear();
  fork_.recordOn(compute());
  issue();
  for (fb::Stream stream : forked_) {
    join_.recordOn(streamOf(stream));
    join_.holdUp(compute());
  }
}

CUgraph Streams::capture(FunctionRef<void()> issue) {
  // In the global mode, a call from one of NCCL's own threads could spoil the capture.
  driver().cuStreamBeginCapture(compute(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUgraph graph = nullptr;
  try {
    issueJoined(issue);
  } catch (...) {
    if (driver().cuStreamEndCapture.unchecked(compute(), &graph) == CUDA_SUCCESS)
      driver().cuGraphDestroy(graph);
    throw;
  }
  driver().cuStreamEndCapture(compute(), &graph);
  return graph;
}

CUstream Streams::use(fb::Stream stream) {
  if (stream != fb::Stream::Compute && forked_.insert(stream).second)
    fork_.holdUp(streamOf(stream));
  return streamOf(stream);
}

void Streams::signal(int event, fb::Stream stream) {
  events_[event].recordOn(use(stream));
  signalled_.insert(event);
}

void Streams::wait(int event, fb::Stream stream) {
  if (signalled_.contains(event))
    events_[event].holdUp(use(stream));
}

void Streams::await(const Event &event) const {
  for (Stopwatch waited;; waited.pause()) {
    const CUresult status = driver().cuEventQuery.unchecked(event);
    if (status != CUDA_ERROR_NOT_READY)
      driver().cuEventQuery.check(status);
    // A collective that has failed may end early, with nonsense for its result.
    watch_(waited);
    if (status == CUDA_SUCCESS)
      return;
  }
}

void Streams::drain() const {
  drained_.recordOn(compute());
  await(drained_);
}

bool Streams::drainWithin(Seconds limit) const {
  Stopwatch waited;
  // A segment that was cut short has not joined its streams.
  for (CUstream stream : streams_) {
    // After a fault nothing runs any more, and every call fails.
    if (driver().cuEventRecord.unchecked(drained_, stream) != CUDA_SUCCESS)
      continue;
    for (; driver().cuEventQuery.unchecked(drained_) == CUDA_ERROR_NOT_READY; waited.pause())
      if (waited.elapsed() > limit)
        return false;
  }
  return true;
}

} // namespace dtc::cuda
