// The buffers of an attention kernel, on which the compiler and the devices agree.
#pragma once

#include "support/tensor_spec.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace dtc {

/// One matrix for each index of the batch.
struct AttentionBuffer {
  enum Role : uint8_t {
    kQuery,
    kKey,
    kValue,
    kMask,
    kCounters,
    kSeed,
    kOutput,
    kStatistics,
    kOfOutput,
    kOfQuery,
    kOfKey,
    kOfValue,
    kRoles
  };

  bool needsContiguousRows() const { return role != kMask && columns > 1; }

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
    if (drops)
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

  /// Of the products, for one index of the batch. Scores that are causally masked do not count.
  int64_t flops() const {
    const int64_t growing = isCausal ? std::min(queries, keys) : 0;
    const int64_t scores = growing * (growing + 1) / 2 + (queries - growing) * keys;
    return 2 * scores * (isGradient ? 3 * keyWidth + 2 * valueWidth : keyWidth + valueWidth);
  }

  /// A generous bound on cuDNN's workspace for each index of the batch, which for the deterministic
  /// gradient holds the scores' gradients in whole tiles.
  int64_t cudnnScratchPerHead() const {
    auto padded = [](int64_t size) { return (size + 127) / 128 * 128; };
    return isGradient ? padded(queries) * (2 * padded(keys) + 4 * padded(keyWidth) + 64) : 0;
  }
  static constexpr int64_t kCudnnScratchBase = int64_t{64} << 10;
  /// A call of cuDNN starts at a multiple of this many queries, where the statistics are aligned.
  static constexpr int64_t kCudnnQueryStep = 4;

  DType dtype = DType::F32;
  bool isGradient = false;
  int64_t queries = 1, keys = 1, keyWidth = 1, valueWidth = 1;
  bool isCausal = false;
  std::optional<DType> mask;
  bool drops = false;
  bool isCudnn = false;
};

} // namespace dtc
