#include "dialects/graph/attention.h"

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

} // namespace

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
    rowCounters = iota(b, rows) * integer(b, keys()) + Tensor(b, stream);
    streamKey = keyOf({b, stream});
  }
  auto op = AttentionOp::create(
      b, RankedTensorType::get(join({rows, {x[2].shape().back()}}), type),
      RankedTensorType::get(join({rows, {2}}), Attention{.query = x[0]}.wideType()), x[0], x[1],
      x[2], wholeMask, rowCounters, streamKey, b.getF64FloatAttr(scale),
      isCausal ? b.getUnitAttr() : nullptr, b.getF64FloatAttr(dropout));
  return {b, op.getOutput()};
}

AttentionRows::AttentionRows(Builder &b, const Attention &attention, int64_t first, int64_t count)
    : b(b), attention(attention), first(first), count(count),
      seen(attention.isCausal ? std::min(first + count, attention.keys()) : attention.keys()),
      rowDim(std::ssize(attention.batch())), columnDim(rowDim + 1) {}

Tensor AttentionRows::ownRows(Value tensor) const {
  return sliceAlong({b, tensor}, rowDim, first, count);
}

Tensor AttentionRows::seenRows(Value tensor) const {
  return sliceAlong({b, tensor}, rowDim, 0, seen);
}

// Both factors are rounded to the operands' type, as a fused kernel would, and summed wide.
Tensor AttentionRows::multiply(Tensor x, int64_t xDim, Tensor y, int64_t yDim) const {
  Type type = typeOf(attention.query).getElementType();
  return dot(wide(convert(x, type)), wide(convert(y, type)), range(0, rowDim), range(0, rowDim),
             {xDim}, {yDim});
}

Tensor AttentionRows::scores() const {
  Tensor all = multiply(ownRows(attention.query), columnDim, seenRows(attention.key), columnDim) *
               attention.scale;
  Tensor never = constant(b, -kInfinity, all.elementType());
  if (attention.mask) {
    Tensor mask = sliceAlong(ownRows(attention.mask), columnDim, 0, seen);
    all = mask.isFloat() ? all + wide(mask) : select(mask, all, never);
  }
  if (!attention.isCausal)
    return all;
  Tensor own = iotaAlong(b, all.shape(), rowDim) + integer(b, first);
  return select(iotaAlong(b, all.shape(), columnDim) > own, never, all);
}

Tensor AttentionRows::drop(Tensor weights) const {
  if (!attention.counters)
    return weights;
  Tensor counters =
      alongRows(ownRows(attention.counters), weights) + iotaAlong(b, weights.shape(), columnDim);
  Tensor drawn = uniformAt(counters, {b, attention.seed});
  return select(drawn < attention.dropout, fullLike(weights, 0), weights * attention.keptFactor());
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
