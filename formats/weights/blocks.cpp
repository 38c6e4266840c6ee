#include "formats/weights/blocks.h"

#include <algorithm>

namespace dtc {
namespace {

constexpr int64_t kBlockBytes = int64_t{2} << 20;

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

/// The dimensions before `dim` have one position.
void visitBlocks(const Shard &shard, DType dtype, BlockVisitor visit, size_t dim, int64_t offset) {
  const int64_t bytes = shard.elements() * bytesOf(dtype);
  if (bytes == 0)
    return;
  if (bytes <= kBlockBytes)
    return visit(shard, offset);
  const int64_t rows = shard.shape[dim], rowBytes = bytes / rows;
  const int64_t step = std::max<int64_t>(kBlockBytes / rowBytes, 1);
  for (int64_t row = 0; row < rows; row += step)
    visitBlocks(sliceOf(shard, dim, row, std::min(step, rows - row)), dtype, visit, dim + 1,
                offset + row * rowBytes);
}

} // namespace

void forEachBlock(const Shard &shard, DType dtype, BlockVisitor visit) {
  visitBlocks(shard, dtype, visit, /*dim=*/0, /*offset=*/0);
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
