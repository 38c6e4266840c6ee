// Reading the description of an attention kernel.
#pragma once

#include "runtime/plan/shard.h"
#include "support/attention_buffers.h"

namespace dtc {

inline AttentionShape shapeOf(const fb::AttentionT &attention, bool isCuda) {
  return {.dtype = toDType(attention.dtype),
          .isGradient = attention.gradient,
          .queries = attention.queries,
          .keys = attention.keys,
          .keyWidth = attention.key_width,
          .valueWidth = attention.value_width,
          .isCausal = attention.causal,
          .mask = attention.mask ? std::optional(toDType(*attention.mask)) : std::nullopt,
          .drops = attention.dropout > 0,
          .isCudnn = isCuda};
}

/// The element at which the matrix with this row-major `index` in the batch starts.
inline int64_t startOf(const fb::MatrixLayoutT &layout, const std::vector<int64_t> &batch,
                       int64_t index) {
  int64_t start = layout.offset;
  for (size_t dim = batch.size(); dim-- > 0; index /= batch[dim])
    start += index % batch[dim] * layout.batch_strides[dim];
  return start;
}

} // namespace dtc
