#include "dialects/graph/attention.h"

#include "dialects/graph/broadcasted.h"
#include "dialects/graph/random.h"

#include <fmt/format.h>

using namespace mlir;

namespace dtc::graph {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Repeats a number for each row along the columns of `matrices`.
Tensor alongRows(Tensor numbers, Tensor matrices) {
  return broadcast(numbers, matrices.shape(), range(0, numbers.rank()));
}

IntegerAttr boundOf(MLIRContext *context, std::optional<int64_t> bound) {
  return bound ? IntegerAttr::get(IntegerType::get(context, 64, IntegerType::Signed), *bound)
               : nullptr;
}

Band fixedBandOf(const Attention &x) { return x.positions.empty() ? x.band : Band(); }

/// A dimension of size 1 stands for any length, and stays.
Tensor sliceUnlessRepeated(Tensor x, int64_t dim, int64_t start, int64_t length) {
  return x.shape()[dim] == 1 ? x : sliceAlong(x, dim, start, length);
}

} // namespace

void Attention::setMaskOf(AttentionOp op) const {
  op.getMaskMutable().assign(mask ? ValueRange(mask) : ValueRange());
  op.getPositionsMutable().assign(positions);
  op.getSegmentsMutable().assign(segments);
  op.setLeftAttr(boundOf(op.getContext(), band.left));
  op.setRightAttr(boundOf(op.getContext(), band.right));
}

AttentionShape Attention::shape(bool isGradient) const {
  auto dtype = [](Value tensor) { return dtypeOf(typeOf(tensor).getElementType()); };
  return {.dtype = dtype(query),
          .isGradient = isGradient,
          .queries = queries(),
          .keys = keys(),
          .keyWidth = shapeOf(key).back(),
          .valueWidth = shapeOf(value).back(),
          .band = band,
          .mask = mask ? std::optional(dtype(mask)) : std::nullopt,
          .hasPositions = !positions.empty(),
          .hasSegments = !segments.empty(),
          .drops = dropout > 0};
}

Type Attention::wideType() const {
  Type type = typeOf(query).getElementType();
  return type.isF64() ? type : Float32Type::get(type.getContext());
}

Tensor Attention::build(Builder &b, Value stream) const {
  std::array<Tensor, 3> x = {{{b, query}, {b, key}, {b, value}}};
  if (llvm::any_of(x, [](Tensor each) { return each.rank() < 2 || !each.isFloat(); }) ||
      x[0].shape().back() != x[1].shape().back() || keys() != x[2].shape().drop_back().back())
    throw ShapeError(fmt::format("attention takes floats of [..., m, d], [..., n, d] and "
                                 "[..., n, e], not {}, {} and {}",
                                 x[0].str(), x[1].str(), x[2].str()));
  SmallVector<Tensor> corners;
  for (Value each : {query, key, value, mask})
    if (each && shapeOf(each).size() >= 2)
      corners.push_back(iota(b, shapeOf(each).drop_back(2)));
  Dims leading = broadcastShape(corners), rows = join({leading, {queries()}});
  for (Tensor corner : corners)
    corner.value().getDefiningOp()->erase();

  Type type = promotedType(x);
  for (Tensor &each : x)
    each = broadcastTo(convert(each, type), join({leading, each.shape().take_back(2)}));
  Value wholeMask, rowCounters, streamKey;
  if (mask) {
    Tensor given(b, mask);
    if (!given.isFloat() && !given.elementType().isInteger(1))
      throw ShapeError("an attention mask holds booleans or floats, but this is " + given.str());
    wholeMask = broadcastTo(given, join({rows, {keys()}}));
  }
  if (dropout > 0) {
    rowCounters = drawnPositions(b, rows) * integer(b, keys()) + Tensor(b, stream);
    streamKey = keyOf({b, stream});
  }
  auto op = AttentionOp::create(
      b, RankedTensorType::get(join({rows, {x[2].shape().back()}}), type),
      RankedTensorType::get(join({rows, {2}}), Attention{.query = x[0]}.wideType()), x[0], x[1],
      x[2], wholeMask, positions, segments, rowCounters, streamKey, b.getF64FloatAttr(scale),
      boundOf(b.getContext(), band.left), boundOf(b.getContext(), band.right),
      b.getF64FloatAttr(dropout));
  return {b, op.getOutput()};
}

AttentionRows::AttentionRows(Builder &b, const Attention &attention, int64_t first, int64_t count)
    : first(first), count(count),
      firstKey(
          std::min(fixedBandOf(attention).firstKey(first, attention.keys()), attention.keys() - 1)),
      seen(std::max<int64_t>(
          fixedBandOf(attention).endKey(first + count, attention.keys()) - firstKey, 1)),
      b(b), attention(attention), rowDim(std::ssize(attention.batch())), columnDim(rowDim + 1) {}

Tensor AttentionRows::ownRows(Value tensor) const {
  return sliceAlong({b, tensor}, rowDim, first, count);
}

Tensor AttentionRows::seenRows(Value tensor) const {
  return sliceAlong({b, tensor}, rowDim, firstKey, seen);
}

Tensor AttentionRows::padToAllKeys(Tensor some, int64_t dim) const {
  return padAlong(some, dim, firstKey, attention.keys() - firstKey - seen);
}

Tensor AttentionRows::ownMask() const {
  Tensor mask = Broadcasted::of(attention.mask).compact(b, columnDim + 1);
  return sliceUnlessRepeated(sliceUnlessRepeated(mask, rowDim, first, count), columnDim, firstKey,
                             seen);
}

std::array<Tensor, 2> AttentionRows::crossed(ArrayRef<Value> pair) const {
  auto part = [&](Value vector, int64_t start, int64_t length) {
    return sliceUnlessRepeated(Broadcasted::of(vector).compact(b, columnDim), rowDim, start,
                               length);
  };
  Tensor column = part(pair[0], first, count), row = part(pair[1], firstKey, seen);
  return {reshape(column, join({column.shape(), {1}})),
          reshape(row, join({row.shape().drop_back(), {1, row.shape().back()}}))};
}

Tensor AttentionRows::bias() const {
  return attention.mask && Tensor(b, attention.mask).isFloat() ? ownMask() : Tensor();
}

Tensor AttentionRows::allowed(bool knowsBand) const {
  Tensor all;
  auto require = [&](Tensor condition) {
    all = all.value() ? map(Function::And, {all, condition}) : condition;
  };
  auto requireBand = [&](const Band &band, Tensor query, Tensor key) {
    if (band.left)
      require(map(Function::Ge, {key, query - integer(b, *band.left)}));
    if (band.right)
      require(map(Function::Le, {key, query + integer(b, *band.right)}));
  };
  if (attention.mask && !Tensor(b, attention.mask).isFloat())
    require(ownMask());
  if (!attention.segments.empty()) {
    auto [query, key] = crossed(attention.segments);
    require(equal(query, key));
  }
  if (!attention.positions.empty()) {
    auto [query, key] = crossed(attention.positions);
    requireBand(attention.band, query, key);
  } else if (!knowsBand) {
    requireBand(attention.band.from(first, firstKey).within(count, seen), iota(b, {count, 1}),
                iota(b, {seen}));
  }
  return all;
}

Tensor AttentionRows::dropped() const {
  if (!attention.counters)
    return {};
  Tensor starts = ownRows(attention.counters);
  starts =
      reshape(firstKey > 0 ? starts + integer(b, firstKey) : starts, join({starts.shape(), {1}}));
  return uniformAt(starts + iota(b, {seen}), {b, attention.seed}) < attention.dropout;
}

// Both factors are rounded to the operands' type, as a fused kernel would, and summed wide.
Tensor AttentionRows::multiply(Tensor x, int64_t xDim, Tensor y, int64_t yDim) const {
  Type type = typeOf(attention.query).getElementType();
  Tensor sums =
      dot(convert(x, type), convert(y, type), range(0, rowDim), range(0, rowDim), {xDim}, {yDim});
  sums.value().setType(sums.type().clone(attention.wideType()));
  return sums;
}

Tensor AttentionRows::scores() const {
  Tensor all = multiply(ownRows(attention.query), columnDim, seenRows(attention.key), columnDim) *
               attention.scale;
  if (Tensor added = bias(); added.value())
    all = all + wide(added);
  Tensor isSeen = allowed(/*knowsBand=*/false);
  return isSeen.value() ? select(isSeen, all, constant(b, -kInfinity, all.elementType())) : all;
}

Tensor AttentionRows::drop(Tensor weights) const {
  return attention.counters
             ? select(dropped(), fullLike(weights, 0), weights * attention.keptFactor())
             : weights;
}

std::array<Tensor, 2> AttentionRows::forward() const {
  Tensor all = scores(), top = reduce(Reduction::Max, all, {columnDim});
  Tensor shift = select(equal(top, fullLike(top, -kInfinity)), fullLike(top, 0), top);
  Tensor powers = map(Function::Exp, {all - alongRows(shift, all)});
  Tensor factor =
      map(Function::Ratio, {fullLike(top, 1), reduce(Reduction::Sum, powers, {columnDim})});
  Tensor output =
      multiply(drop(powers * alongRows(factor, all)), columnDim, seenRows(attention.value), rowDim);
  Dims column = join({top.shape(), {1}});
  return {convert(output, typeOf(attention.query).getElementType()),
          concat({reshape(shift, column), reshape(factor, column)}, columnDim)};
}

AttentionRows::Gradients AttentionRows::backward(Value output, Value statistics,
                                                 Value gradient) const {
  Tensor all = scores(), g = ownRows(gradient);
  auto statistic = [&](int64_t column) {
    return sliceAlong(ownRows(statistics), columnDim, column, 1);
  };
  Tensor weights = map(Function::Exp, {all - statistic(0)}) * statistic(1);
  Tensor ofWeights = drop(multiply(g, columnDim, seenRows(attention.value), columnDim));
  // The weighted mean of the weights' gradients, found without the weights.
  Tensor mean = reduce(Reduction::Sum, wide(g) * wide(ownRows(output)), {columnDim});
  Tensor ofScores = weights * (ofWeights - alongRows(mean, all));
  Tensor ofProduct = convert(ofScores * attention.scale, g.elementType());
  return {.ofScores = ofScores,
          .ofQuery = multiply(ofProduct, columnDim, seenRows(attention.key), rowDim),
          .ofKey = multiply(ofProduct, rowDim, ownRows(attention.query), rowDim),
          .ofValue = multiply(drop(weights), rowDim, g, rowDim)};
}

} // namespace dtc::graph
