// Reading the description of an attention kernel.
#pragma once

#include "formats/plan/attention_buffers.h"
#include "formats/plan/shard.h"

namespace dtc {

inline AttentionShape shapeOf(const fb::AttentionT &attention, fb::TargetKind target) {
  return {.dtype = toDType(attention.dtype),
          .isGradient = attention.gradient,
          .queries = attention.queries,
          .keys = attention.keys,
          .keyWidth = attention.key_width,
          .valueWidth = attention.value_width,
          .band = {attention.left, attention.right},
          .mask = attention.mask ? std::optional(toDType(*attention.mask)) : std::nullopt,
          .hasPositions = attention.positions,
          .hasSegments = attention.segments,
          .drops = attention.dropout > 0,
          .group = attention.group,
          .joinsGradients = attention.joined,
          .isCudnn = target == fb::TargetKind::Cuda};
}

/// The element at which the matrix with this row-major `index` in the batch starts.
inline int64_t startOf(const fb::MatrixLayoutT &layout, const std::vector<int64_t> &batch,
                       int64_t index) {
  int64_t start = layout.offset;
  for (size_t dim = batch.size(); dim-- > 0; index /= batch[dim])
    start += index % batch[dim] * layout.batch_strides[dim];
  return start;
}

/// For each buffer of an invocation, the bytes that it reads or writes, leaving out scratch memory.
inline std::vector<int64_t> touchedBytes(const fb::AttentionT &attention, fb::TargetKind target) {
  const AttentionShape shape = shapeOf(attention, target);
  const std::vector<AttentionBuffer> buffers = shape.buffers();
  std::vector<int64_t> bytes(buffers.size() + 1);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const fb::MatrixLayoutT &layout = *attention.layouts[i];
    const std::vector<int64_t> batch = shape.batchOf(buffers[i], attention.batch);
    int64_t elements = (layout.row_stride == 0 ? 1 : buffers[i].rows) * buffers[i].columns;
    for (size_t dim = 0; dim < batch.size(); ++dim)
      elements *= layout.batch_strides[dim] == 0 ? 1 : batch[dim];
    bytes[shape.slotOf(i, buffers.size())] += elements * bytesOf(buffers[i].dtype);
  }
  return bytes;
}

} // namespace dtc
