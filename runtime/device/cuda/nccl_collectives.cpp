#include "runtime/device/cuda/nccl_collectives.h"

#include <cstring>
#include <nccl.h>

namespace dtc::cuda {
namespace {

using Kind = fb::CollectiveKind;

struct Nccl {
  using Self = Nccl;
  static constexpr const char *kName = "NCCL";
  static std::string explain(ncclResult_t status);

  SharedLibrary library = loadNccl();
  DTC_ENTRY_POINT(ncclGetErrorString);
  DTC_ENTRY_POINT(ncclGetLastError);
  DTC_ENTRY_POINT(ncclGetUniqueId);
  DTC_ENTRY_POINT(ncclCommInitRank);
  DTC_ENTRY_POINT(ncclCommDestroy);
  DTC_ENTRY_POINT(ncclCommAbort);
  DTC_ENTRY_POINT(ncclCommGetAsyncError);
  DTC_ENTRY_POINT(ncclGroupStart);
  DTC_ENTRY_POINT(ncclGroupEnd);
  DTC_ENTRY_POINT(ncclAllReduce);
  DTC_ENTRY_POINT(ncclAllGather);
  DTC_ENTRY_POINT(ncclReduceScatter);
  DTC_ENTRY_POINT(ncclSend);
  DTC_ENTRY_POINT(ncclRecv);
};

/// Asks NCCL for the same bits in every run. The user's own environment wins.
void preferRepeatableSums() {
  // The buffers of a graph may take another path, and the first step after a resume has no graph.
  setenv("NCCL_GRAPH_REGISTER", "0", /*replace=*/0);
  // Sums inside an NVSwitch do not promise an order.
  setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/0);
}

const Nccl &nccl() {
  static const Nccl kLibrary;
  return kLibrary;
}

std::string Nccl::explain(ncclResult_t status) {
  std::string text = nccl().ncclGetErrorString.unchecked(status);
  // The last error is the process's, whichever communicator is named.
  if (const char *detail = nccl().ncclGetLastError.unchecked(nullptr); detail && *detail != '\0')
    text += fmt::format(" ({})", std::string_view(detail, std::strcspn(detail, "\n")));
  return text;
}

ncclDataType_t reducedTypeOf(fb::DType dtype) {
  switch (dtype) {
  case fb::DType::Bool:
  case fb::DType::U8:
    return ncclUint8;
  case fb::DType::I8:
    return ncclInt8;
  case fb::DType::I32:
    return ncclInt32;
  case fb::DType::I64:
    return ncclInt64;
  case fb::DType::F16:
    return ncclFloat16;
  case fb::DType::BF16:
    return ncclBfloat16;
  case fb::DType::F32:
    return ncclFloat32;
  case fb::DType::F64:
    return ncclFloat64;
  case fb::DType::I16:
    break;
  }
  throw InputError("NCCL cannot reduce values of {} over GPUs; convert them to i32 in the model",
                   nameOf(toDType(dtype)));
}

ncclRedOp_t operationOf(const fb::CollectiveT &collective) {
  switch (collective.reduction) {
  case fb::Reduction::Sum:
    // A bool must stay 0 or 1.
    return collective.dtype == fb::DType::Bool ? ncclMax : ncclSum;
  case fb::Reduction::Product:
    return ncclProd;
  case fb::Reduction::Max:
    return ncclMax;
  case fb::Reduction::Min:
    return ncclMin;
  }
  throw std::logic_error("unknown reduction");
}

/// What only moves data moves bytes, and so works for every type.
void enqueue(const fb::CollectiveT &collective, const fb::Transfer &transfer, std::byte *arena,
             ncclComm_t communicator, int ranks, CUstream stream) {
  const std::byte *source = arena + transfer.source().offset();
  std::byte *target = arena + transfer.target().offset();
  const int64_t bytes = transfer.count() * bytesOf(toDType(collective.dtype));
  switch (collective.kind) {
  case Kind::AllReduce:
    return nccl().ncclAllReduce(source, target, transfer.count(), reducedTypeOf(collective.dtype),
                                operationOf(collective), communicator, stream);
  case Kind::ReduceScatter:
    return nccl().ncclReduceScatter(source, target, transfer.count(),
                                    reducedTypeOf(collective.dtype), operationOf(collective),
                                    communicator, stream);
  case Kind::AllGather:
    return nccl().ncclAllGather(source, target, bytes, ncclUint8, communicator, stream);
  case Kind::AllToAll:
    for (int peer = 0; peer < ranks; ++peer) {
      nccl().ncclSend(source + peer * bytes, bytes, ncclUint8, peer, communicator, stream);
      nccl().ncclRecv(target + peer * bytes, bytes, ncclUint8, peer, communicator, stream);
    }
  }
}

/// Among one rank, every collective is a copy.
void copyAlone(const fb::CollectiveT &collective, CUdeviceptr arena, CUstream stream) {
  for (const fb::Transfer &transfer : collective.transfers)
    if (transfer.count() > 0 && transfer.source().offset() != transfer.target().offset())
      driver().cuMemcpyDtoDAsync(arena + transfer.target().offset(),
                                 arena + transfer.source().offset(),
                                 transfer.count() * bytesOf(toDType(collective.dtype)), stream);
}

} // namespace

NcclCollectives::NcclCollectives(Group &ranks, Streams &streams, Watchdog &watchdog)
    : ranks_(ranks), streams_(streams), watchdog_(watchdog) {}

NcclCollectives::~NcclCollectives() {
  for (const auto &[index, axis] : axes_)
    watchdog_.watch("NCCL's shutdown",
                    [&] { Owned<ncclComm_t>(axis.communicator, nccl().ncclCommDestroy); });
}

void NcclCollectives::prepare(const fb::CollectiveT &collective, const Mesh &mesh) {
  if (mesh.sizes[collective.axis] == 1)
    return;
  if (collective.kind == Kind::AllReduce || collective.kind == Kind::ReduceScatter)
    reducedTypeOf(collective.dtype);
  if (!axes_.contains(collective.axis))
    axes_.emplace(collective.axis, connect(mesh, collective.axis));
}

NcclCollectives::Axis NcclCollectives::connect(const Mesh &mesh, int axis) {
  preferRepeatableSums();
  const Nccl &library = nccl();
  const auto place = static_cast<int>(mesh.coordinate(ranks_.rank(), axis));
  ncclUniqueId id{};
  if (place == 0)
    library.ncclGetUniqueId(&id);
  // The exchange also shows that no rank has failed so far, before NCCL blocks to wait for them.
  const std::vector<std::string> ids = ranks_.gather({id.internal, sizeof id.internal});
  ids[mesh.firstAlong(ranks_.rank(), axis)].copy(id.internal, sizeof id.internal);

  Axis connected{.size = static_cast<int>(mesh.sizes[axis])};
  watchdog_.watch("NCCL's set-up", [&] {
    library.ncclCommInitRank(&connected.communicator, connected.size, id, place);
  });
  return connected;
}

void NcclCollectives::run(const fb::CollectiveT &collective, std::byte *arena, fb::Stream stream) {
  CUstream queue = streams_.use(stream);
  const auto found = axes_.find(collective.axis);
  if (found == axes_.end())
    return copyAlone(collective, addressOf(arena), queue);
  const Axis &axis = found->second;
  blamingPeers([&] {
    nccl().ncclGroupStart();
    try {
      for (const fb::Transfer &transfer : collective.transfers)
        if (transfer.count() > 0)
          enqueue(collective, transfer, arena, axis.communicator, axis.size, queue);
    } catch (const RunError &) {
      // This repeats the error and launches nothing, but a group that is open cannot be aborted.
      nccl().ncclGroupEnd.unchecked();
      throw;
    }
    nccl().ncclGroupEnd();
  });
}

void NcclCollectives::checkHealth() const {
  blamingPeers([&] {
    for (const auto &[index, axis] : axes_) {
      ncclResult_t state = ncclSuccess;
      nccl().ncclCommGetAsyncError(axis.communicator, &state);
      if (state != ncclSuccess && state != ncclInProgress)
        throw RunError("rank {}: NCCL failed in a collective: {}", ranks_.rank(),
                       Nccl::explain(state));
    }
  });
}

/// NCCL also fails when another rank has, for reasons of its own. That rank's message is the one to
/// show, and its alarm follows once it has shut its GPU down.
void NcclCollectives::blamingPeers(FunctionRef<void()> call) const {
  try {
    call();
  } catch (const RunError &) {
    for (Stopwatch waited; waited.elapsed() < Seconds(3); waited.pause())
      ranks_.checkPeers();
    throw;
  }
}

// An abort waits for the GPU, which may be held by the kernel of another communicator. So all are
// aborted at once.
bool NcclCollectives::abortWithin(Seconds limit) {
  const auto left = std::make_shared<std::atomic<size_t>>(axes_.size());
  for (const auto &[index, axis] : std::exchange(axes_, {}))
    std::thread([left, communicator = axis.communicator] {
      if (nccl().ncclCommAbort.unchecked(communicator) == ncclSuccess)
        --*left;
    }).detach();
  for (Stopwatch waited; *left > 0 && waited.elapsed() < limit;)
    waited.pause();
  return *left == 0;
}

} // namespace dtc::cuda
