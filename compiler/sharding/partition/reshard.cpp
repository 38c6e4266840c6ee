// How each change of placement is done:
//
//   from \ to    replicated    split                                pending
//   replicated                 take this rank's shard               keep it on rank 0 only
//   split        all-gather    all-to-all if the two are disjoint   all-gather first
//   pending      all-reduce    reduce-scatter                       all-reduce first
//
// Collectives work on a leading dimension of one entry for each rank, so shards are moved there.
#include "compiler/sharding/partition/reshard.h"

#include "compiler/analysis/parts.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

/// A tensor seen as [outer, size, inner] around a split.
struct Fold {
  Fold(DimsRef shape, SplitAttr split)
      : ranks(split.getAxis().getRanks()), size(split.getSize()), local(split.getLocalSize()),
        inner(split.getStride() * product(shape.drop_front(split.getDim() + 1))),
        outer(product(shape) / (size * inner)) {}

  int64_t ranks, size, local, inner, outer;
};

/// Swaps the first two of three dimensions, which moves nothing if either has size 1.
Tensor swapMajors(Tensor x, int64_t first, int64_t second) {
  if (first == 1 || second == 1)
    return x;
  return transpose(reshape(x, {first, second, product(x.shape()) / (first * second)}), {1, 0, 2});
}

/// All ranks' shards of `x`, along a new leading dimension.
Tensor stackShards(Tensor x, SplitAttr split) {
  Fold fold(x.shape(), split);
  Dims shape = join({{fold.ranks}, split.localType(x.type()).getShape()});
  if (!split.isEven())
    x = padAlong(reshape(x, {fold.outer, fold.size, fold.inner}), 1, 0,
                 fold.ranks * fold.local - fold.size);
  return reshape(swapMajors(x, fold.outer, fold.ranks), shape);
}

/// The inverse of stackShards.
Tensor joinShards(Tensor shards, DimsRef shape, SplitAttr split) {
  Fold fold(shape, split);
  Tensor x = swapMajors(shards, fold.ranks, fold.outer);
  if (!split.isEven())
    x = sliceAlong(reshape(x, {fold.outer, fold.ranks * fold.local, fold.inner}), 1, 0, fold.size);
  return reshape(x, shape);
}

Tensor exchange(CollectiveKind kind, AxisAttr axis, Tensor x,
                std::optional<Reduction> reduction = std::nullopt) {
  return x.wrap(CollectiveOp::create(x.builder(), kind, reduction, axis, x.value()).getResult(0));
}

Tensor toWhole(Tensor local, RankedTensorType whole, Placement from) {
  if (auto split = dyn_cast<SplitAttr>(from))
    return joinShards(exchange(CollectiveKind::AllGather, split.getAxis(), local), whole.getShape(),
                      split);
  if (auto pending = dyn_cast<PendingAttr>(from))
    return exchange(CollectiveKind::AllReduce, pending.getAxis(), local, pending.getReduction());
  return local;
}

Tensor fromWhole(Tensor x, Placement to) {
  Builder &b = x.builder();
  if (auto split = dyn_cast<SplitAttr>(to))
    return gather(stackShards(x, split), rankAlong(b, split.getAxis()), /*batchDims=*/0);
  if (auto pending = dyn_cast<PendingAttr>(to)) {
    Number identity = identityOf(pending.getReduction(), x.elementType());
    return select(equal(rankAlong(b, pending.getAxis()), integer(b, 0)), x,
                  constant(b, identity, x.elementType()));
  }
  return x;
}

/// Between splits that are disjoint.
Tensor exchangeShards(Tensor local, RankedTensorType whole, SplitAttr from, SplitAttr to) {
  if (from.getDim() != to.getDim())
    return joinShards(exchange(CollectiveKind::AllToAll, to.getAxis(), stackShards(local, to)),
                      to.localType(whole).getShape(), from);
  // Two parts of one dimension become two dimensions.
  int64_t dim = from.getDim(), minor = std::min(from.getPart().period(), to.getPart().period());
  Dims shape(whole.getShape());
  shape[dim] /= minor;
  shape.insert(shape.begin() + dim + 1, minor);
  auto unfold = [&](SplitAttr split) {
    bool isMinor = split.getPart().period() == minor;
    return SplitAttr::of(split.getAxis(), {isMinor ? dim + 1 : dim, split.getSize(),
                                           split.getStride() / (isMinor ? 1 : minor)});
  };
  RankedTensorType unfolded = whole.clone(shape);
  Tensor shard = reshape(local, unfold(from).localType(unfolded).getShape());
  return reshape(exchangeShards(shard, unfolded, unfold(from), unfold(to)),
                 to.localType(whole).getShape());
}

} // namespace

Tensor rankAlong(Builder &b, AxisAttr axis) {
  return runtimeScalar(b, rankScalarName(axis), b.getI64Type());
}

Tensor reshard(Tensor local, RankedTensorType whole, Placement from, Placement to) {
  auto target = dyn_cast<SplitAttr>(to);
  if (auto pending = dyn_cast<PendingAttr>(from); pending && target)
    return exchange(CollectiveKind::ReduceScatter, target.getAxis(), stackShards(local, target),
                    pending.getReduction());
  if (auto source = dyn_cast<SplitAttr>(from);
      source && target && areDisjoint(source.getPart(), target.getPart()))
    return exchangeShards(local, whole, source, target);
  return fromWhole(toWhole(local, whole, from), to);
}

} // namespace dtc
