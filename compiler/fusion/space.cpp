#include "compiler/fusion/space.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

/// `expression` has only sums, and products with constants.
Index substitute(AffineExpr expression, ArrayRef<Index> indices) {
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return indices[dim.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Index left = substitute(binary.getLHS(), indices), right = substitute(binary.getRHS(), indices);
  assert(binary.getKind() == AffineExprKind::Add || binary.getKind() == AffineExprKind::Mul);
  return binary.getKind() == AffineExprKind::Add ? left + right : left * right.constant;
}

} // namespace

Index operator+(Index sum, const Index &term) {
  sum.constant += term.constant;
  sum.multiples.resize(std::max(sum.multiples.size(), term.multiples.size()));
  for (auto [total, multiple] : llvm::zip(sum.multiples, term.multiples))
    total += multiple;
  return sum;
}

Index operator*(Index product, int64_t factor) {
  product.constant *= factor;
  for (int64_t &multiple : product.multiples)
    multiple *= factor;
  return product;
}

bool Index::operator==(const Index &other) const {
  for (size_t i = 0; i < std::max(multiples.size(), other.multiples.size()); ++i)
    if (multipleOf(i) != other.multipleOf(i))
      return false;
  return constant == other.constant;
}

Index Position::flatten() const {
  Index flat;
  for (auto [size, index] : llvm::zip_equal(shape, indices))
    flat = flat * size + index;
  return flat;
}

Space::Space(DimsRef axisSizes) {
  for (auto [axis, size] : llvm::enumerate(axisSizes))
    if (size > 1) {
      sizes.push_back(size);
      axes.push_back(static_cast<int64_t>(axis));
    }
}

bool Space::refine() {
  if (!wanted)
    return false;
  auto [loop, innerSize] = *std::exchange(wanted, std::nullopt);
  sizes.truncate(numLoops());
  sizes[loop] /= innerSize;
  sizes.insert(sizes.begin() + loop + 1, innerSize);
  axes.insert(axes.begin() + loop, axisOf(loop));
  return true;
}

Index Space::variable(size_t number) const {
  Index index;
  index.multiples.resize(number + 1);
  index.multiples.back() = 1;
  return index;
}

Position Space::at(DimsRef whichAxes) const {
  Position position;
  for (int64_t axis : whichAxes)
    for (size_t loop = 0; loop < numLoops(); ++loop)
      if (axes[loop] == axis) {
        position.shape.push_back(sizes[loop]);
        position.indices.push_back(variable(loop));
      }
  return position;
}

Index Space::addVariable(int64_t size) {
  sizes.push_back(size);
  return variable(sizes.size() - 1);
}

std::pair<int64_t, int64_t> Space::boundsOf(const Index &index) const {
  int64_t least = index.constant, greatest = index.constant;
  for (auto [multiple, size] : llvm::zip(index.multiples, sizes))
    (multiple < 0 ? least : greatest) += multiple * (size - 1);
  return {least, greatest};
}

Division Space::divide(const Index &index, int64_t divisor, Fallback fallback) {
  Index quotient, rest = index;
  quotient.multiples.resize(index.multiples.size());
  for (auto [whole, multiple] : llvm::zip_equal(quotient.multiples, rest.multiples))
    if (multiple % divisor == 0)
      whole = std::exchange(multiple, 0) / divisor;
  auto [least, greatest] = boundsOf(rest);
  int64_t carry = llvm::divideFloorSigned(least, divisor);
  if (greatest < (carry + 1) * divisor)
    return {quotient + carry, rest + -carry * divisor};

  for (size_t loop = 0; loop < numLoops() && !wanted; ++loop) {
    int64_t period = divisor / std::gcd(divisor, rest.multipleOf(loop));
    if (period > 1 && period < sizes[loop] && sizes[loop] % period == 0)
      wanted = {loop, period};
  }
  if (wanted)
    return {};
  Division result = fallback(rest + -carry * divisor, divisor);
  return {quotient + carry + result.quotient, result.remainder};
}

// Runs of dimensions with equal products are handled apart, and the first index of a run is never
// divided. That matters under a mask, where an index may be out of range.
Position Space::reshape(const Position &position, DimsRef shape, Fallback fallback) {
  Position result{Dims(shape), SmallVector<Index, 4>(shape.size())};
  size_t from = 0;
  for (size_t first = 0, end = 0; first < shape.size(); first = end) {
    Index run;
    int64_t have = 1, want = shape[end++];
    while (have != want) {
      if (have > want) {
        want *= shape[end++];
        continue;
      }
      if (position.shape[from] > 1)
        run = run * position.shape[from] + position.indices[from];
      have *= position.shape[from++];
    }
    for (size_t dim = end - 1; dim > first; --dim) {
      Division division = divide(run, shape[dim], fallback);
      result.indices[dim] = division.remainder;
      run = division.quotient;
    }
    result.indices[first] = run;
  }
  return result;
}

Position Space::sourceOf(graph::View view, const Position &position, Fallback fallback) {
  if (isa<graph::ReshapeOp>(*view))
    return position;
  Position source{Dims(graph::shapeOf(view->getOperand(0)))};
  if (graph::product(source.shape) == 1)
    return {};
  Position own = reshape(position, graph::shapeOf(view->getResult(0)), fallback);
  AffineMap map = view.getSourceMap();
  for (AffineExpr expression : map.getResults())
    source.indices.push_back(substitute(expression, own.indices));
  return source;
}

} // namespace dtc::fusion
