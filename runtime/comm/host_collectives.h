#pragma once

#include "formats/plan/shard.h"
#include "runtime/comm/collectives.h"
#include "runtime/comm/group.h"

namespace dtc {

/// Collectives over arenas in host memory, done by the time each call returns. All transfers of a
/// collective travel together, in rounds that fit the group's outbox, and sums are taken in the
/// order of the ranks.
class HostCollectives final : public Collectives {
public:
  /// Every rank of `ranks` must construct one.
  HostCollectives(Group &ranks, const Mesh &mesh);

  void run(const fb::CollectiveT &collective, std::byte *arena, fb::Stream stream) override;

private:
  /// For each axis, the ranks that differ from this one only along it.
  std::vector<Group *> axes_;
};

} // namespace dtc
