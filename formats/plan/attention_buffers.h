// The buffers of an attention kernel, on which the compiler and the devices agree.
#pragma once

#include "formats/plan/band.h"
#include "support/tensor_spec.h"

#include <vector>

namespace dtc {

/// One matrix for each index of the batch.
struct AttentionBuffer {
  enum Role : uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kQueryPositions,
    kKeyPositions,
    kQuerySegments,
    kKeySegments,
    kCounters,
    kSeed,
    kDropoutMask,
    kOutput,
    kStatistics,
    kOfOutput,
    kOfQuery,
    kOfKey,
    kOfValue,
    kRoles
  };

  bool needsContiguousRows() const { return role != kMask && columns > 1; }
  /// Whether the heads of a group have one such matrix between them.
  bool isSharedByGroup() const {
    return role == kKey || role == kValue || role == kOfKey || role == kOfValue;
  }

  Role role;
  DType dtype;
  int64_t rows, columns;
};

/// The fields are those of `Attention` in the plan's schema.
struct AttentionShape {
  /// In the order of a call.
  std::vector<AttentionBuffer> buffers() const {
    using enum AttentionBuffer::Role;
    std::vector<AttentionBuffer> all = {{kQuery, dtype, queries, keyWidth},
                                        {kKey, dtype, keys, keyWidth},
                                        {kValue, dtype, keys, valueWidth}};
    if (mask)
      all.push_back({kMask, *mask, queries, keys});
    if (hasPositions)
      all.insert(all.end(),
                 {{kQueryPositions, DType::I64, queries, 1}, {kKeyPositions, DType::I64, keys, 1}});
    if (hasSegments)
      all.insert(all.end(),
                 {{kQuerySegments, DType::I64, queries, 1}, {kKeySegments, DType::I64, keys, 1}});
    if (drops && isCudnn)
      all.push_back({kDropoutMask, dtype, queries, keys});
    else if (drops)
      all.insert(all.end(), {{kCounters, DType::I64, queries, 1}, {kSeed, DType::I64, 1, 1}});
    all.insert(all.end(), {{kOutput, dtype, queries, valueWidth},
                           {kStatistics, DType::F32, queries, isCudnn ? 1 : 2}});
    if (isGradient)
      all.insert(all.end(), {{kOfOutput, dtype, queries, valueWidth},
                             {kOfQuery, dtype, queries, keyWidth},
                             {kOfKey, dtype, keys, keyWidth},
                             {kOfValue, dtype, keys, valueWidth}});
    return all;
  }

  /// Which of a call's buffers holds `buffers()[index]`. Joined gradients all lie in the last.
  size_t slotOf(size_t index, size_t count) const {
    return joinsGradients ? std::min(index, count - 3) : index;
  }

  /// The sizes of the batch as `buffer` has them.
  std::vector<int64_t> batchOf(const AttentionBuffer &buffer, std::vector<int64_t> batch) const {
    if (group > 1 && buffer.isSharedByGroup())
      batch.back() /= group;
    return batch;
  }

  /// What is known of the band before the positions are.
  Band fixedBand() const { return hasPositions ? Band() : band; }

  /// Of the products, for one index of the batch. Scores outside the band do not count.
  int64_t flops() const {
    return 2 * fixedBand().area(queries, keys) *
           (isGradient ? 3 * keyWidth + 2 * valueWidth : keyWidth + valueWidth);
  }

  /// A bound on cuDNN's workspace for each head, which the tests hold the real library to.
  int64_t cudnnScratchPerHead(bool isDeterministic) const {
    auto padded = [](int64_t size, int64_t tile) { return (size + tile - 1) / tile * tile; };
    // The deterministic gradient stores the scores' gradients. The other sums the query's in f32.
    const int64_t forEachQuery = isDeterministic ? 2 * padded(keys, 128) : 8 * padded(keyWidth, 64);
    // A group's heads each get gradients of their own, which are summed afterwards.
    const int64_t forEachKey = group > 1 ? 4 * (padded(keyWidth, 64) + padded(valueWidth, 64)) : 0;
    return isGradient ? padded(queries, 128) * (forEachQuery + 16) + padded(keys, 128) * forEachKey
                      : 0;
  }
  static constexpr int64_t kCudnnScratchBase = int64_t{64} << 10;

  DType dtype = DType::F32;
  bool isGradient = false;
  int64_t queries = 1, keys = 1, keyWidth = 1, valueWidth = 1;
  Band band;
  std::optional<DType> mask;
  bool hasPositions = false, hasSegments = false, drops = false;
  int64_t group = 1;
  bool joinsGradients = false;
  bool isCudnn = false;
};

} // namespace dtc
