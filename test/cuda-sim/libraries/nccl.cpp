// The stand-in for NCCL, with blocking communicators.
#include "test/cuda-sim/device/handles.h"
#include "test/cuda-sim/libraries/collectives.h"

#include <set>

using namespace cudasim;

namespace {

using Communicators = Handles<ncclComm_t, Communicator, ncclInvalidArgument>;

struct Group {
  int depth = 0;
  cudaStream_t stream = nullptr;
  std::vector<Operation> operations;
};
thread_local Group group;

template <typename Body>
ncclResult_t call(const char *name, Body body) {
  return enter(name, ncclUnhandledCudaError, [&] {
    try {
      body();
    } catch (const Refusal<ncclResult_t> &refusal) {
      lastNcclError() = refusal.cause;
      throw;
    }
  });
}

/// The only overlap of its source and target that an operation allows.
bool isInPlace(const Operation &operation) {
  uint64_t own = operation.communicator->clique->rank * operation.partBytes();
  Signature::Kind kind = operation.signature.kind;
  return operation.sourceAddress + (kind == Signature::ReduceScatter ? own : 0) ==
         operation.targetAddress + (kind == Signature::AllGather ? own : 0);
}

/// The operations of a group run at once, so none may write what another uses.
void checkOverlaps(const std::vector<Operation> &operations) {
  std::vector<std::pair<Range, Range>> ranges;
  ranges.reserve(operations.size());
  for (const Operation &operation : operations)
    ranges.emplace_back(operation.source(), operation.target());
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto &[source, target] = ranges[i];
    require(!target.overlaps(source) || isInPlace(operations[i]), ncclInvalidArgument,
            "the source and target overlap, but not as in place");
    for (size_t j = 0; j < ranges.size(); ++j)
      require(i == j || !(target.overlaps(ranges[j].first) || target.overlaps(ranges[j].second)),
              ncclInvalidUsage, "operation {} of the group writes what operation {} uses", i, j);
  }
}

void launchGroup() {
  std::vector<Operation> operations = std::exchange(group.operations, {});
  if (operations.empty())
    return;
  gpu().checkContext();
  checkOverlaps(operations);
  Stream &stream = Stream::get(group.stream);
  std::set<std::shared_ptr<Communicator>> communicators;
  for (const Operation &operation : operations)
    communicators.insert(operation.communicator);
  for (const auto &communicator : communicators)
    stream.enqueueInSeries(nullptr, communicator->last);
  stream.enqueue(exchange(std::move(operations)));
  for (const auto &communicator : communicators)
    stream.enqueueInSeries(nullptr, communicator->last);
}

void issue(Signature signature, const void *source, void *target, int peer, ncclComm_t handle,
           cudaStream_t stream) {
  Operation operation{signature, Communicators::share(handle), addressOf(source), addressOf(target),
                      peer};
  ncclResult_t earlier = operation.communicator->asynchronousError;
  require(earlier == ncclSuccess, earlier, "");
  require(peer >= 0 && peer < operation.communicator->clique->size, ncclInvalidArgument,
          "there is no rank {}", peer);
  for (Range range : {operation.source(), operation.target()})
    require(range.bytes == 0 || range.address % (operation.partBytes() / signature.count) == 0,
            ncclInvalidArgument, "{:#x} is not aligned for its type", range.address);
  require(group.operations.empty() || group.stream == stream, ncclInvalidUsage,
          "a group on several streams is not simulated");
  group.stream = stream;
  group.operations.push_back(std::move(operation));
  if (group.depth == 0)
    launchGroup();
}

} // namespace

ncclResult_t ncclGetVersion(int *version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  constexpr std::array kTexts = {"no error",
                                 "unhandled cuda error",
                                 "unhandled system error",
                                 "internal error",
                                 "invalid argument",
                                 "invalid usage",
                                 "remote process exited or there was a network error"};
  return result < kTexts.size() ? kTexts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t /*communicator*/) {
  thread_local std::string copy;
  call(__func__, [] { copy = lastNcclError(); });
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  return call(__func__, [&] { *id = Clique::newId(); });
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int size, ncclUniqueId id, int rank) {
  return call(__func__, [&] {
    gpu().checkContext();
    checkNoCaptureForbids();
    require(group.depth == 0, ncclInvalidUsage, "initialisation in a group is not simulated");
    gpu().keepRunningUnattended();
    *communicator = Communicators::add({std::make_unique<Clique>(id, size, rank, gpu().device)});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return call(__func__, [&] {
    std::shared_ptr<Communicator> communicator = Communicators::share(handle);
    Communicators::remove(handle);
    gpu().waitFor(communicator->last.task);
    communicator->destroyed = true;
    communicator->clique->leave();
  });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return call(__func__, [&] {
    Communicator &communicator = Communicators::get(handle);
    communicator.aborted = true;
    communicator.clique->leave();
    Communicators::remove(handle);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *error) {
  return call(__func__, [&] { *error = Communicators::get(communicator).asynchronousError; });
}

ncclResult_t ncclGroupStart() {
  return call(__func__, [] { ++group.depth; });
}

ncclResult_t ncclGroupEnd() {
  return call(__func__, [] {
    require(group.depth > 0, ncclInvalidUsage, "no group has been started");
    if (--group.depth == 0)
      launchGroup();
  });
}

ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  return call(__func__, [&] {
    issue({Signature::AllReduce, type, reduction, count}, source, target, 0, communicator, stream);
  });
}

ncclResult_t ncclReduceScatter(const void *source, void *target, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator,
                               cudaStream_t stream) {
  return call(__func__, [&] {
    issue({Signature::ReduceScatter, type, reduction, count}, source, target, 0, communicator,
          stream);
  });
}

ncclResult_t ncclAllGather(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return call(__func__, [&] {
    issue({Signature::AllGather, type, ncclSum, count}, source, target, 0, communicator, stream);
  });
}

ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return call(__func__, [&] {
    issue({Signature::Send, type, ncclSum, count}, source, nullptr, peer, communicator, stream);
  });
}

ncclResult_t ncclRecv(void *target, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return call(__func__, [&] {
    issue({Signature::Receive, type, ncclSum, count}, nullptr, target, peer, communicator, stream);
  });
}
