// Attention for one index of the batch, on the calling thread.
#pragma once

#include "runtime/device/cpu/matrix.h"
#include "support/attention_buffers.h"
#include "support/philox.h"

#include <array>
#include <cmath>
#include <utility>

namespace dtc::cpu {

struct Head {
  /// The most queries and keys of a block of scores, which then stays in the first-level cache.
  static constexpr int64_t kQueries = 64, kKeys = 96;
  /// The widest vector, in floats.
  static constexpr int64_t kLanes = 16;

  /// Of a tile that holds the features of a query, a key or a value in each row.
  int64_t featureStride() const {
    return (std::max(shape.keyWidth, shape.valueWidth) + kLanes - 1) / kLanes * kLanes;
  }
  /// How many keys' gradients are summed at a time, which bounds the scratch memory.
  int64_t span() const {
    constexpr int64_t kSpanFloats = int64_t{1} << 17;
    return std::min(shape.keys, std::max(kSpanFloats / featureStride(), kKeys));
  }
  /// Where the nth block of queries starts. Blocks hold whole vectors, as evenly as may be.
  int64_t queryBlocks() const { return (shape.queries + kQueries - 1) / kQueries; }
  int64_t firstQuery(int64_t block) const {
    const int64_t vectors = (shape.queries + kLanes - 1) / kLanes;
    return std::min(shape.queries, vectors * block / queryBlocks() * kLanes);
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

/// Computes one block of queries of the output, or else all the gradients.
using HeadFunction = void(const Head &head, int64_t block, float *scratch);
HeadFunction attendWithSse, attendWithAvx2, attendWithAvx512;

} // namespace dtc::cpu
