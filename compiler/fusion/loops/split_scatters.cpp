// A scatter adds the entries of one row in turn, so on a GPU a common token would keep one warp
// busy long after the rest have finished. Here the entries are cut into segments that are summed
// side by side. With n entries in segments of sqrt(n), no row is added to more than a few sqrt(n)
// times in turn, whatever the indices are.
//
// Within a segment, each entry is added to the *leader* of its index: the first entry that has it.
// The leaders then go to their rows. The other entries hold zeros by now, and go to rows that are
// spread evenly. With segments of four entries, and ten rows:
//
//     indices    7    7  2  7 | 7    5  5  7
//     updates    a    b  c  d | e    f  g  h
//     leaders    0    0  2  0 | 0    1  1  0
//     sums     a+b+d  0  c  0 | e+h f+g 0  0
//     rows       7    1  2  3 | 7    5  6  7
#include "dialects/graph/distinct_indices.h"

#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/control.h"

#include <bit>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SPLITSCATTERS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Fewer additions in turn take no longer than the launches that a split adds.
constexpr int64_t kFewestEntries = 256;
/// With this many independent sums for each entry, even a single row keeps the memory busy.
constexpr int64_t kEnoughColumns = 1 << 16;
constexpr int64_t kShortestSegment = 32;
/// A small table needs no longer segments than this for its copies to cost little.
constexpr int64_t kEntriesPerRow = 8;

/// A scatter whose entries are cut into segments: its indices are [batch..., segments, length].
struct Segments {
  /// The last one is filled up with zeros for row 0.
  Segments(ScatterOp op, int64_t entries, int64_t length, Builder &b)
      : batchDims(op.getBatchDims()), rows(shapeOf(op)[batchDims]), length(length) {
    const int64_t segments = llvm::divideCeilSigned(entries, length);
    DimsRef batch = shapeOf(op).take_front(batchDims);
    auto cut = [&](Value whole, DimsRef columns) {
      Tensor flat = reshape({b, whole}, join({batch, {entries}, columns}));
      return reshape(padAlong(flat, batchDims, 0, segments * length - entries),
                     join({batch, {segments, length}, columns}));
    };
    updates = cut(op.getUpdates(), shapeOf(op).drop_front(batchDims + 1));
    indices = cut(op.getIndices(), {});
  }

  /// For a small table: each segment fills a copy of its own, and the copies are added up.
  Tensor sumTables() const {
    return reduce(Reduction::Sum, scatter(updates, indices, batchDims + 1, rows), {batchDims});
  }

  Tensor scatterLeaders() const {
    Builder &b = indices.builder();
    const int64_t own = batchDims + 1, other = own + 1;
    const Dims pairs = join({indices.shape(), {length}});
    Tensor isSame = equal(broadcast(indices, pairs, range(0, other)),
                          broadcast(indices, pairs, join({range(0, own), {other}})));
    Tensor leaders = reduce(
        Reduction::Min, select(isSame, iotaAlong(b, pairs, other), integer(b, length)), {other});
    Tensor spread = map(Function::Rem, {iota(b, indices.shape()), integer(b, rows)});
    Tensor targets = select(equal(leaders, iotaAlong(b, indices.shape(), own)), indices, spread);
    return scatter(scatter(updates, leaders, batchDims + 1, length), targets, batchDims, rows);
  }

  int64_t batchDims, rows, length;
  Tensor updates, indices;
};

void split(ScatterOp op) {
  const int64_t rows = shapeOf(op)[op.getBatchDims()];
  const int64_t entries = product(shapeOf(op.getIndices()).drop_front(op.getBatchDims()));
  if (entries < kFewestEntries || op.getType().getNumElements() / rows >= kEnoughColumns ||
      op->hasAttr(kDistinctIndices))
    return;

  const int64_t root = int64_t{1} << (std::bit_width(static_cast<uint64_t>(entries)) / 2);
  const int64_t length = std::max(kShortestSegment, std::min(root, kEntriesPerRow * rows));
  Builder b(originOf(op), op);
  const Segments segments(op, entries, length, b);
  op.replaceAllUsesWith(
      (rows <= length ? segments.sumTables() : segments.scatterLeaders()).value());
  op.erase();
}

struct SplitScatters : impl::SplitScattersBase<SplitScatters> {
  void runOnOperation() override {
    if (!Target::of(getOperation()).loops.splitsScatters)
      return;
    for (Block *code : blocksOf(getOperation()))
      for (ScatterOp op : llvm::to_vector(code->getOps<ScatterOp>()))
        split(op);
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
