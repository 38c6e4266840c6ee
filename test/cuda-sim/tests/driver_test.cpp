// Memory, streams, events and graphs.
#include "test/cuda-sim/tests/device_test.h"

#include <set>

namespace cudasim {
namespace {

using testing::ElementsAre;

class Driver : public DeviceTest {
protected:
  /// Another stream stores 1 while this one copies it, and then the two join.
  void produceAndConsume(bool waits) {
    OK(cuMemsetD32Async(produced, 0, 1, stream));
    OK(cuStreamWaitEvent(other, record(stream), 0));
    OK(cuMemsetD32Async(produced, 1, 1, other));
    CUevent stored = record(other);
    if (waits)
      OK(cuStreamWaitEvent(stream, stored, 0));
    OK(cuMemcpyDtoDAsync(consumed, produced, 4, stream));
    OK(cuStreamWaitEvent(stream, stored, 0));
  }

  void launchAsGraph(bool waits) {
    beginCapture();
    produceAndConsume(waits);
    CUgraphExec executable = nullptr;
    OK(endCapture());
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    for (int i = 0; i < 2; ++i)
      OK(cuGraphLaunch(executable, stream));
  }

  void beginCapture() { OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); }
  CUresult endCapture() { return cuStreamEndCapture(stream, &graph); }

  CUstream other = newStream();
  CUdeviceptr produced = allocate(4), consumed = allocate(4);
  CUgraph graph = nullptr;
};

TEST_F(Driver, ADroppedWaitFails) {
  produceAndConsume(/*waits=*/true);
  EXPECT_THAT(download<int>(consumed, 1), ElementsAre(1));
  produceAndConsume(/*waits=*/false);
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "streams race");
}

TEST_F(Driver, ADroppedWaitFailsInAGraph) {
  launchAsGraph(/*waits=*/true);
  EXPECT_THAT(download<int>(consumed, 1), ElementsAre(1));
  launchAsGraph(/*waits=*/false);
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "streams race");
}

TEST_F(Driver, AKernelRacesWithAWriteButNotWithARead) {
  CUfunction reader = load(moduleOf("ld.global.b32 r0, [out];"));
  OK(launch(reader, produced, 1));
  OK(cuMemcpyDtoDAsync(consumed, produced, 4, other));
  OK(cuCtxSynchronize());
  OK(launch(reader, produced, 1));
  OK(cuMemsetD8Async(produced, 0, 4, other));
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "test, which reads");
}

TEST_F(Driver, EitherStreamMayRunFirst) {
  std::set<int> seen;
  for (int i = 0; i < 32; ++i) {
    int arrived = 0;
    OK(cuMemcpyDtoHAsync(&arrived, produced, 4, other));
    OK(cuMemsetD8Async(consumed, 0, 4, stream));
    OK(cuStreamSynchronize(stream));
    seen.insert(arrived);
    OK(cuStreamSynchronize(other));
  }
  EXPECT_THAT(seen, ElementsAre(-1, 0));
}

TEST_F(Driver, ACopyReadsItsPinnedSourceWhenItRuns) {
  void *pinned = nullptr;
  OK(cuMemAllocHost(&pinned, 4));
  *static_cast<int *>(pinned) = 1;
  OK(cuMemcpyHtoDAsync(produced, pinned, 4, stream));
  *static_cast<int *>(pinned) = 2;
  EXPECT_THAT(download<int>(produced, 1), ElementsAre(2));
}

TEST_F(Driver, PollingAnEventMakesProgress) {
  OK(cuMemsetD8Async(produced, 1, 4, other));
  CUevent event = record(other);
  CUresult first = cuEventQuery(event);
  EXPECT_THAT(first, testing::AnyOf(CUDA_SUCCESS, CUDA_ERROR_NOT_READY));
  OK(cuEventQuery(event));
  EXPECT_THAT(download<int>(produced, 1), ElementsAre(0x0101'0101));
}

TEST_F(Driver, MemoryIsLimitedBoundedAndStartsAsNan) {
  EXPECT_TRUE(std::isnan(download<float>(produced, 1)[0]));
  size_t free = 0, total = 0;
  OK(cuMemGetInfo(&free, &total));
  EXPECT_EQ(total - free, 8U);
  CUdeviceptr address = 0;
  EXPECT_EQ(cuMemAlloc(&address, free + 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_REFUSED(cuMemsetD8Async(produced, 0, 5, stream), CUDA_ERROR_INVALID_VALUE, "not within");
  EXPECT_REFUSED(cuMemsetD8Async(addressOf(&free), 0, 1, stream), CUDA_ERROR_INVALID_VALUE,
                 "not within");
  EXPECT_REFUSED(cuMemcpyHtoDAsync(produced, pointer(consumed), 4, stream),
                 CUDA_ERROR_INVALID_VALUE, "is a device pointer");
}

TEST_F(Driver, HandlesAndContextsAreChecked) {
  OK(cuStreamDestroy(other));
  EXPECT_REFUSED(cuStreamSynchronize(other), CUDA_ERROR_INVALID_HANDLE, "not a live handle");
  std::thread([&] {
    EXPECT_REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_CONTEXT, "no context");
  }).join();
}

TEST_F(Driver, ACaptureMustJoinWhatItForks) {
  beginCapture();
  OK(cuStreamWaitEvent(other, record(stream), 0));
  OK(cuMemsetD8Async(produced, 0, 4, other));
  EXPECT_REFUSED(endCapture(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "not joined");
  EXPECT_EQ(graph, nullptr);
}

TEST_F(Driver, WhatAGraphCannotReplaySpoilsTheCapture) {
  CUevent outside = record(other);
  CUdeviceptr address = 0;
  const std::vector<std::pair<CUresult, std::function<CUresult()>>> misuses = {
      {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] { return cuStreamSynchronize(stream); }},
      {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&] { return cuMemAlloc(&address, 4); }},
      {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
       [&] { return cuMemcpyHtoDAsync(produced, &address, 4, stream); }},
      {CUDA_ERROR_STREAM_CAPTURE_ISOLATION, [&] { return cuStreamWaitEvent(stream, outside, 0); }},
      {CUDA_ERROR_CAPTURED_EVENT, [&] { return cuEventQuery(record(stream)); }}};
  for (const auto &[status, misuse] : misuses) {
    beginCapture();
    EXPECT_REFUSED(misuse(), status, "cuda-sim: ");
    EXPECT_REFUSED(cuMemsetD8Async(produced, 0, 4, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                   "spoiled");
    EXPECT_REFUSED(endCapture(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "spoiled");
  }
  EXPECT_TRUE(std::isnan(download<float>(produced, 1)[0]));
}

} // namespace
} // namespace cudasim
