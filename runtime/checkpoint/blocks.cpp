#include "runtime/checkpoint/blocks.h"

#include "runtime/executor/tensors.h"
#include "support/convert.h"

namespace dtc {
namespace {

Shard ownShard(const Executor &executor, const fb::StateT &state) {
  return Shard::of(*state.tensor, executor.mesh(), executor.ranks().rank());
}

} // namespace

void loadState(Executor &executor, const fb::StateT &state, const std::vector<StoredPart> &parts,
               PartReader &reader) {
  const Shard own = ownShard(executor, state);
  // Where other ranks own the state, this rank keeps another in its place.
  if (state.tensor->splits.empty() && own.compact().elements() == 0)
    return;
  const DType dtype = toDType(state.tensor->dtype);
  std::vector<std::byte> bytes;
  forEachBlock(own, dtype, [&](const Shard &block, int64_t offset) {
    bytes.assign(block.elements() * bytesOf(dtype), std::byte{0});
    reader.read(parts, block, dtype, bytes.data());
    writeState(executor, state, offset, bytes);
  });
}

void streamState(const Executor &executor, const fb::StateT &state, ByteSink sink) {
  const DType dtype = toDType(state.tensor->dtype);
  const int64_t width = bytesOf(dtype);
  std::vector<std::byte> padded, dense;
  forEachBlock(ownShard(executor, state), dtype, [&](const Shard &block, int64_t offset) {
    padded.resize(block.elements() * width);
    readState(executor, state, offset, padded);
    const Shard compact = block.compact();
    if (compact.shape == block.shape)
      return sink(padded);
    dense.resize(compact.elements() * width);
    forEachSharedStretch(block, block.strides(), compact, [&](const Stretch &stretch) {
      convertElements(dtype, &padded[stretch.source * width], dtype, &dense[stretch.target * width],
                      stretch.count, stretch.sourceStride, stretch.targetStride);
    });
    sink(dense);
  });
}

} // namespace dtc
