#include "runtime/checkpoint/blocks.h"

#include "runtime/executor/tensors.h"
#include "support/convert.h"

#include <algorithm>

namespace dtc {
namespace {

constexpr int64_t kBlockBytes = int64_t{2} << 20;

/// Gets a contiguous part of a local array, and the byte at which it starts in that array.
using BlockVisitor = FunctionRef<void(const Shard &block, int64_t offset)>;

Shard sliceOf(Shard shard, size_t dim, int64_t start, int64_t length) {
  std::vector<IndexRun> kept;
  for (const IndexRun &run : shard.runs[dim]) {
    const int64_t begin = std::max(run.local, start);
    const int64_t end = std::min(run.local + run.length, start + length);
    if (begin < end)
      kept.push_back({begin - start, run.whole + begin - run.local, end - begin});
  }
  shard.shape[dim] = length;
  shard.runs[dim] = std::move(kept);
  return shard;
}

/// Goes through the local array in order. The dimensions before `dim` have one position.
void forEachBlock(const Shard &shard, DType dtype, BlockVisitor visit, size_t dim = 0,
                  int64_t offset = 0) {
  const int64_t bytes = shard.elements() * bytesOf(dtype);
  if (bytes == 0)
    return;
  if (bytes <= kBlockBytes)
    return visit(shard, offset);
  const int64_t rows = shard.shape[dim], rowBytes = bytes / rows;
  const int64_t step = std::max<int64_t>(kBlockBytes / rowBytes, 1);
  for (int64_t row = 0; row < rows; row += step)
    forEachBlock(sliceOf(shard, dim, row, std::min(step, rows - row)), dtype, visit, dim + 1,
                 offset + row * rowBytes);
}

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

void streamStored(const std::vector<StoredPart> &parts, const TensorSpec &spec, PartReader &reader,
                  ByteSink sink) {
  std::vector<std::byte> bytes;
  forEachBlock(Shard::whole(spec.shape), spec.dtype, [&](const Shard &block, int64_t /*offset*/) {
    bytes.resize(block.elements() * bytesOf(spec.dtype));
    reader.read(parts, block, spec.dtype, bytes.data());
    sink(bytes);
  });
}

} // namespace dtc
