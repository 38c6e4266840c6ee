#include "compiler/masks/comparison.h"

using namespace mlir;

namespace dtc {

using namespace graph;
using enum Function;

namespace {

/// Narrower integers might wrap around.
bool isWideInteger(Value x) {
  return typeOf(x).getElementType().isInteger() && typeOf(x).getElementTypeBitWidth() >= 32;
}

/// The tensor of which `x` is the part from `start` on along `dim`, or null.
Value slicedFrom(Value x, int64_t dim, int64_t start) {
  auto slice = x.getDefiningOp<SliceOp>();
  if (!slice)
    return nullptr;
  Dims starts(shapeOf(x).size(), 0);
  starts[dim] = start;
  return slice.getStarts() == DimsRef(starts) && slice.getSteps() == DimsRef(Dims(starts.size(), 1))
             ? slice.getInput()
             : nullptr;
}

} // namespace

MapOp mapOf(Value x, Function function) {
  auto map = x.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : nullptr;
}

void ComparisonReader::addTo(Sum &sum, const Broadcasted &x, int64_t sign) {
  constexpr size_t kMostTerms = 8;
  if (std::optional<Affine> known = affine.of(x.value)) {
    Sum more = sum;
    more.constant += sign * known->constant;
    bool variesByBatch = false;
    for (auto [dim, slope] : llvm::zip_equal(x.dims, known->slopes)) {
      variesByBatch |= dim < queryDim && slope != 0;
      (dim == queryDim ? more.ofQuery : more.ofKey) += sign * slope;
    }
    if (!variesByBatch) {
      sum = more;
      return;
    }
  }
  // Of a sum that is a label as a whole, only a constant is taken off.
  const bool isMixed = x.variesAlong(queryDim) && x.variesAlong(keyDim);
  if ((mapOf(x.value, Add) || mapOf(x.value, Sub)) && sum.others.size() < kMostTerms &&
      (isMixed || affine.constantOf(x.operand(1).value))) {
    addTo(sum, x.operand(0), sign);
    addTo(sum, x.operand(1), mapOf(x.value, Add) ? sign : -sign);
  } else {
    sum.others.emplace_back(sign, x);
  }
}

std::optional<Labels> ComparisonReader::asLabels(Broadcasted a, Broadcasted b) const {
  if (a.variesAlong(keyDim))
    std::swap(a, b);
  if (!a.variesAlong(queryDim) || a.variesAlong(keyDim) || !b.variesAlong(keyDim) ||
      b.variesAlong(queryDim) || !typeOf(a.value).getElementType().isInteger())
    return std::nullopt;
  return Labels{a, b};
}

std::optional<ComparisonReader::Bound> ComparisonReader::whereNotNegative(const Sum &sum) const {
  Bound bound;
  int64_t ofQuery = sum.ofQuery, ofKey = sum.ofKey;
  if (!sum.others.empty()) {
    if (sum.others.size() != 2 || ofQuery != 0 || ofKey != 0)
      return std::nullopt;
    bound.positions = asLabels(sum.others[0].second, sum.others[1].second);
    if (!bound.positions)
      return std::nullopt;
    for (const auto &[sign, labels] : sum.others)
      (labels.variesAlong(queryDim) ? ofQuery : ofKey) = sign;
  }
  if (std::abs(ofQuery) != 1 || ofKey != -ofQuery)
    return std::nullopt;
  // i - j + c >= 0 bounds the keys on the right, and j - i + c >= 0 on the left.
  (ofQuery == 1 ? bound.band.right : bound.band.left) = sum.constant;
  return bound;
}

std::optional<ComparisonReader::Bound> ComparisonReader::asBand(const Broadcasted &x, bool wanted) {
  auto map = x.value.getDefiningOp<MapOp>();
  if (!map || !llvm::is_contained({Lt, Le, Gt, Ge}, map.getFunction()) ||
      !isWideInteger(map.getOperand(0)))
    return std::nullopt;
  // Any of them becomes `smaller + gap <= larger`.
  const bool isLess = (map.getFunction() == Lt || map.getFunction() == Le) == wanted;
  const bool isStrict = (map.getFunction() == Lt || map.getFunction() == Gt) == wanted;
  const Broadcasted smaller = x.operand(isLess ? 0 : 1), larger = x.operand(isLess ? 1 : 0);
  auto boundOf = [&](const Broadcasted &subtracted, int64_t sign) {
    Sum sum = {.constant = isStrict ? -1 : 0};
    addTo(sum, larger, 1);
    addTo(sum, subtracted, -sign);
    return whereNotNegative(sum);
  };
  if (!mapOf(smaller.value, Abs))
    return boundOf(smaller, 1);
  std::optional<Bound> one = boundOf(smaller.operand(0), 1),
                       other = boundOf(smaller.operand(0), -1);
  if (!one || !other)
    return std::nullopt;
  return Bound{one->band.intersectedWith(other->band), one->positions};
}

std::optional<Labels> ComparisonReader::asSegments(const Broadcasted &x, bool wanted) const {
  return mapOf(x.value, wanted ? Eq : Ne) ? asLabels(x.operand(0), x.operand(1)) : std::nullopt;
}

Broadcasted ComparisonReader::sourceOf(Broadcasted labels) {
  llvm::replace(labels.dims, queryDim, keyDim);
  // table[batch, arange(length)] is the table.
  auto gather = labels.value.getDefiningOp<GatherOp>();
  if (!gather || !labels.variesAlong(keyDim) ||
      typeOf(gather.getTable()).getRank() != gather.getBatchDims() + 1)
    return labels;
  const int64_t batch = gather.getBatchDims();
  const int64_t along = llvm::find(labels.dims, keyDim) - labels.dims.begin();
  Affine counting = Affine::ofConstant(0, labels.dims.size());
  counting.slopes[along] = 1;
  if (along < batch || affine.of(gather.getIndices()) != counting)
    return labels;
  return {gather.getTable(), join({DimsRef(labels.dims).take_front(batch), {keyDim}})};
}

bool ComparisonReader::isOneSequence(const Labels &labels) {
  return sourceOf(labels.ofQuery) == sourceOf(labels.ofKey);
}

// It matches cumsum(diff(positions, prepend=anything) != 1).
bool ComparisonReader::countWithin(const Labels &positions, const Labels &segments) {
  const Broadcasted counted = sourceOf(positions.ofKey), numbers = sourceOf(segments.ofKey);
  auto sums = numbers.value.getDefiningOp<CumsumOp>();
  if (!sums || !isOneSequence(positions) || !isOneSequence(segments) ||
      counted.dims != numbers.dims || numbers.dims[sums.getDim()] != keyDim || !isWideInteger(sums))
    return false;
  MapOp cast = mapOf(sums.getInput(), Cast);
  MapOp isNew = cast ? mapOf(cast.getOperand(0), Ne) : nullptr;
  MapOp steps = isNew ? mapOf(isNew.getOperand(0), Sub) : nullptr;
  if (!steps || affine.constantOf(isNew.getOperand(1)) != 1)
    return false;
  const int64_t dim = sums.getDim();
  Value extended = slicedFrom(steps.getOperand(0), dim, 1);
  auto joined = extended ? extended.getDefiningOp<ConcatOp>() : nullptr;
  return joined && extended == slicedFrom(steps.getOperand(1), dim, 0) && joined.getDim() == dim &&
         joined.getNumOperands() == 2 && shapeOf(joined.getOperand(0))[dim] == 1 &&
         joined.getOperand(1) == counted.value;
}

} // namespace dtc
