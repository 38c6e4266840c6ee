// Attention for one index of the batch, on the calling thread.
#pragma once

#include "formats/plan/attention_buffers.h"
#include "formats/plan/philox.h"
#include "runtime/device/cpu/vector/matrix.h"

#include <array>
#include <cmath>

namespace dtc::cpu {

struct Head {
  /// The most queries and keys of a block of scores, which then stays in the first-level cache.
  static constexpr int64_t kQueries = 64, kKeys = 96;

  /// Of a tile that holds the features of a query, a key or a value in each row.
  int64_t featureStride() const {
    return divideUp(std::max(shape.keyWidth, shape.valueWidth), kWidestLanes) * kWidestLanes;
  }
  /// How many keys' gradients are summed at a time, which bounds the scratch memory.
  int64_t span() const {
    constexpr int64_t kSpanFloats = int64_t{1} << 17;
    return std::min(shape.keys, std::max(kSpanFloats / featureStride(), kKeys));
  }
  /// Where the nth block of queries starts. Blocks hold whole vectors, as evenly as may be.
  int64_t queryBlocks() const { return divideUp(shape.queries, kQueries); }
  int64_t firstQuery(int64_t block) const {
    const int64_t vectors = divideUp(shape.queries, kWidestLanes);
    return std::min(shape.queries, vectors * block / queryBlocks() * kWidestLanes);
  }
  int64_t scratchFloats() const {
    return (4 * kKeys + 3) * kQueries +
           (6 * kQueries + 2 * kKeys + (shape.isGradient ? 2 * span() : 0)) * featureStride();
  }

  AttentionShape shape;
  float scale = 1;
  double dropout = 0;
  /// By role.
  std::array<Matrix, AttentionBuffer::kRoles> matrices;
};

} // namespace dtc::cpu
