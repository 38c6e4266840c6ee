#pragma once

#include "formats/plan/shard.h"
#include "runtime/comm/collectives.h"
#include "runtime/comm/group.h"
#include "runtime/device/cuda/streams.h"
#include "runtime/launch/watchdog.h"

struct ncclComm;

namespace dtc::cuda {

/// Collectives between GPUs, with a communicator for each mesh axis that has any. NCCL is loaded
/// only if one of those axes has several ranks.
class NcclCollectives final : public Collectives {
public:
  NcclCollectives(Group &ranks, Streams &streams, Watchdog &watchdog);
  /// Closes the communicators that are left. No graph may refer to them.
  ~NcclCollectives() override;

  /// Called by every rank for every collective of the plan, in order, before any runs. Throws an
  /// InputError if NCCL cannot do it.
  void prepare(const fb::CollectiveT &collective, const Mesh &mesh);
  void run(const fb::CollectiveT &collective, std::byte *arena, fb::Stream stream) override;

  /// Throws if a communicator has failed in the background.
  void checkHealth() const;
  /// Ends the collectives that wait for other ranks, and with them the communicators. No graph may
  /// refer to them. Returns false if NCCL has not finished within `limit`, as it may never do.
  bool abortWithin(Seconds limit);

private:
  struct Axis {
    ncclComm *communicator = nullptr;
    int size = 1;
  };

  Axis connect(const Mesh &mesh, int axis);
  void blamingPeers(FunctionRef<void()> call) const;

  Group &ranks_;
  Streams &streams_;
  Watchdog &watchdog_;
  /// Those with several ranks.
  std::map<int, Axis> axes_;
};

} // namespace dtc::cuda
