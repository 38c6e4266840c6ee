// A job's ranks as a mesh, and the passes that shard a module along its axes.
#pragma once

#include <cstdint>
#include <optional>

namespace dtc {

struct PassList;

/// The members are the recipe's keys under [parallel]. `shardRanks` and `expert` divide `data`.
struct Parallelism {
  int64_t data = 1;
  int64_t zero = 0;
  std::optional<int64_t> shardRanks;
  int64_t tensor = 1;
  int64_t expert = 1;

  int64_t ranks() const { return data * tensor; }
};

void addShardingPasses(PassList &passes, const Parallelism &parallel);

} // namespace dtc
