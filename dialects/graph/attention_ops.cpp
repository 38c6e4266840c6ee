// Attention stays whole so that no target has to store its scores.
#include "dialects/graph/attention.h"
#include "dialects/graph/random.h"

#include <cmath>

using namespace mlir;

namespace dtc::graph {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

LogicalResult verifyAttention(Operation *op, const Attention &x, Value output, Value statistics) {
  if (shapeOf(x.query).size() < 2 || shapeOf(x.key).size() < 2 || shapeOf(x.value).size() < 2)
    return op->emitOpError("needs matrices");
  auto shape = [&](DimsRef last) { return join({x.batch(), last}); };
  auto matrices = [&](DimsRef last) { return typeOf(x.query).clone(shape(last)); };
  int64_t width = shapeOf(x.value).back();
  if (typeOf(x.key) != matrices({x.keys(), shapeOf(x.query).back()}) ||
      typeOf(x.value) != matrices({x.keys(), width}) ||
      typeOf(output) != matrices({x.queries(), width}) ||
      typeOf(statistics) != matrices({x.queries(), 2}).clone(x.wideType()))
    return op->emitOpError("needs a query, a key, a value and results that agree");
  if (x.mask && (shapeOf(x.mask) != DimsRef(shape({x.queries(), x.keys()})) ||
                 typeOf(x.mask).getElementType().isIntOrIndex() !=
                     typeOf(x.mask).getElementType().isInteger(1)))
    return op->emitOpError("needs a boolean or a float in its mask for each score");
  for (ArrayRef<Value> pair : {ArrayRef<Value>(x.positions), ArrayRef<Value>(x.segments)})
    if (!pair.empty() && (pair.size() != 2 || shapeOf(pair[0]) != DimsRef(shape({x.queries()})) ||
                          shapeOf(pair[1]) != DimsRef(shape({x.keys()}))))
      return op->emitOpError("needs positions or segments for each query and for each key");
  if (!(x.dropout >= 0 && x.dropout <= 1) || (x.dropout > 0) != static_cast<bool>(x.counters) ||
      (x.counters && (!x.seed || shapeOf(x.counters) != DimsRef(shape({x.queries()})))))
    return op->emitOpError("needs a counter for each query exactly if its dropout is in (0, 1]");
  return success();
}

/// All tensors but the seed share the batch.
SmallVector<Factor, 4> batchFactors(Operation *op, const Attention &x) {
  SmallVector<Factor, 4> factors =
      elementwiseFactors(x.batch(), op->getNumOperands() + op->getNumResults());
  for (Factor &factor : factors)
    llvm::erase_if(factor.uses, [&](FactorUse use) {
      return use.tensorIndex < op->getNumOperands() &&
             shapeOf(op->getOperand(use.tensorIndex)).empty();
    });
  return factors;
}

int64_t flopsOf(const Attention &x, bool isGradient) {
  return product(x.batch()) * x.shape(isGradient).flops();
}

/// One query's scores and dropout factors. `row` indexes the batch and the query.
struct Row {
  Row(const Attention &x, ArrayRef<Array> arrays, DimsRef row) {
    const Array *positions = arrays.data() + (x.mask ? 4 : 3);
    const Array *segments = positions + x.positions.size();
    const Array *counters = x.counters ? segments + x.segments.size() : nullptr;
    for (int64_t key : range(0, x.keys())) {
      double score = 0;
      for (int64_t d : range(0, shapeOf(x.query).back()))
        score += arrays[0][join({row, {d}})].real * arrays[1][keyIndex(row, key, d)].real;
      score *= x.scale;
      if (x.mask) {
        Number mask = arrays[3][join({row, {key}})];
        bool isAllowed = !arrays[3].type.getElementType().isInteger(1) || mask.integer != 0;
        score = isAllowed ? score + mask.real : -kInfinity;
      }
      const Dims column = join({row.drop_back(), {key}});
      bool isSeen = x.positions.empty()
                        ? x.band.contains(row.back(), key)
                        : x.band.contains(positions[0][row].integer, positions[1][column].integer);
      isSeen &= x.segments.empty() || segments[0][row] == segments[1][column];
      scores.push_back(isSeen ? score : -kInfinity);
      if (!counters) {
        kept.push_back(1);
        continue;
      }
      auto counter = static_cast<uint64_t>((*counters)[row].integer) + key;
      double drawn = uniformAt(static_cast<int64_t>(counter), counters[1].elements[0].integer);
      kept.push_back(drawn < static_cast<float>(x.dropout) ? 0 : x.keptFactor());
    }
  }

  static Dims keyIndex(DimsRef row, int64_t key, int64_t feature) {
    return join({row.drop_back(), {key, feature}});
  }

  std::vector<double> scores, kept;
};

} // namespace

//===--- graph.attention ---===//

LogicalResult AttentionOp::verify() {
  return verifyAttention(*this, Attention::of(*this), getOutput(), getStatistics());
}

std::vector<Array> AttentionOp::evaluate(ArrayRef<Array> arrays) {
  Attention x = Attention::of(*this);
  Array output(getOutput().getType()), statistics(getStatistics().getType());
  forEachIndex(output.shape().drop_back(), [&](DimsRef index) {
    Row row(x, arrays, index);
    double top = *llvm::max_element(row.scores), shift = top == -kInfinity ? 0 : top, sum = 0;
    for (double score : row.scores)
      sum += std::exp(score - shift);
    double factor = sum == 0 ? 0 : 1 / sum;
    statistics[join({index, {0}})].real = shift;
    statistics[join({index, {1}})].real = factor;
    for (int64_t key : range(0, x.keys()))
      for (int64_t e : range(0, output.shape().back()))
        output[join({index, {e}})].real += std::exp(row.scores[key] - shift) * factor *
                                           row.kept[key] *
                                           arrays[2][Row::keyIndex(index, key, e)].real;
  });
  return {output, statistics};
}

// The three operands' gradients come from equal ops, which simplifying merges.
SmallVector<Value> AttentionOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool> wanted) {
  Tensor gradient(b, cotangents[0]);
  SmallVector<Value> gradients(getNumOperands());
  if (llvm::is_contained(wanted.take_front(3), true))
    llvm::copy(AttentionGradientOp::create(b, getQuery().getType(), getKey().getType(),
                                           getValue().getType(), getQuery(), getKey(), getValue(),
                                           getMask(), getPositions(), getSegments(), getCounters(),
                                           getSeed(), getScaleAttr(), getLeftAttr(), getRightAttr(),
                                           getDropoutAttr(), getOutput(), getStatistics(), gradient)
                   .getResults(),
               gradients.begin());
  if (getMask() && wanted[3]) {
    Attention x = Attention::of(*this);
    AttentionRows all(b, x, 0, x.queries());
    Tensor seen = all.backward(getOutput(), getStatistics(), gradient).ofScores;
    gradients[3] =
        convert(all.padToAllKeys(seen, seen.rank() - 1), getMask().getType().getElementType());
  }
  return gradients;
}

SmallVector<Factor, 4> AttentionOp::getFactors() {
  return batchFactors(*this, Attention::of(*this));
}

int64_t AttentionOp::getFlops() { return flopsOf(Attention::of(*this), /*isGradient=*/false); }

//===--- graph.attention_gradient ---===//

LogicalResult AttentionGradientOp::verify() {
  if (getGradient().getType() != getOutput().getType() ||
      !llvm::equal(getResultTypes(), getOperands().take_front(3).getTypes()))
    return emitOpError("needs each gradient in the type of its tensor");
  return verifyAttention(*this, Attention::of(*this), getOutput(), getStatistics());
}

std::vector<Array> AttentionGradientOp::evaluate(ArrayRef<Array> arrays) {
  Attention x = Attention::of(*this);
  ArrayRef<Array> last = arrays.take_back(3);
  const Array &output = last[0], &statistics = last[1], &gradient = last[2];
  Array ofQuery(arrays[0].type), ofKey(arrays[1].type), ofValue(arrays[2].type);
  forEachIndex(output.shape().drop_back(), [&](DimsRef index) {
    Row row(x, arrays, index);
    auto own = [&](int64_t column) { return join({index, {column}}); };
    double mean = 0;
    for (int64_t e : range(0, output.shape().back()))
      mean += gradient[own(e)].real * output[own(e)].real;
    for (int64_t key : range(0, x.keys())) {
      double weight = std::exp(row.scores[key] - statistics[own(0)].real) * statistics[own(1)].real;
      double ofWeight = 0;
      for (int64_t e : range(0, output.shape().back())) {
        double g = gradient[own(e)].real * row.kept[key];
        ofValue[Row::keyIndex(index, key, e)].real += weight * g;
        ofWeight += g * arrays[2][Row::keyIndex(index, key, e)].real;
      }
      double ofProduct = weight * (ofWeight - mean) * x.scale;
      for (int64_t d : range(0, ofQuery.shape().back())) {
        ofQuery[own(d)].real += ofProduct * arrays[1][Row::keyIndex(index, key, d)].real;
        ofKey[Row::keyIndex(index, key, d)].real += ofProduct * arrays[0][own(d)].real;
      }
    }
  });
  return {ofQuery, ofKey, ofValue};
}

SmallVector<Factor, 4> AttentionGradientOp::getFactors() {
  return batchFactors(*this, Attention::of(*this));
}

int64_t AttentionGradientOp::getFlops() {
  return flopsOf(Attention::of(*this), /*isGradient=*/true);
}

} // namespace dtc::graph
