#include "compiler/masks/affine.h"

#include "dialects/graph/broadcasted.h"
#include "dialects/graph/functions.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// Far more ops than any mask takes. Longer chains count as unknown, which keeps the stack small.
constexpr int kDeepest = 200;

/// Keeping to 32 bits means that no product or sum here overflows.
bool fits(const Affine &x, RankedTensorType type) {
  if (!llvm::isInt<32>(x.constant) || !llvm::all_of(x.slopes, llvm::isInt<32>) ||
      !llvm::all_of(type.getShape(), llvm::isInt<28>))
    return false;
  const auto [least, most] = x.boundsIn(type.getShape());
  const unsigned bits = std::min(type.getElementTypeBitWidth(), 32U);
  return bits == 1 ? least >= 0 && most <= 1
                   : llvm::isIntN(bits, least) && llvm::isIntN(bits, most);
}

} // namespace

std::pair<int64_t, int64_t> Affine::boundsIn(DimsRef shape) const {
  int64_t least = constant, most = constant;
  for (auto [slope, size] : llvm::zip_equal(slopes, shape))
    (slope < 0 ? least : most) += slope * (size - 1);
  return {least, most};
}

Affine Affine::plus(const Affine &other, int64_t factor) const {
  Affine sum = {constant + factor * other.constant, slopes};
  for (auto [slope, added] : llvm::zip_equal(sum.slopes, other.slopes))
    slope += factor * added;
  return sum;
}

std::optional<Affine> AffineAnalysis::of(Value tensor) {
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  if (!tensor.getDefiningOp() || !typeOf(tensor).getElementType().isInteger() || depth > kDeepest)
    return std::nullopt;
  const llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Affine> x = derive(tensor.getDefiningOp());
  if (x)
    for (auto [slope, size] : llvm::zip_equal(x->slopes, shapeOf(tensor)))
      slope = size == 1 ? 0 : slope;
  return known[tensor] = x && fits(*x, typeOf(tensor)) ? x : std::nullopt;
}

std::optional<int64_t> AffineAnalysis::constantOf(Value tensor) {
  std::optional<Affine> x = of(tensor);
  return x && x->isConstant() ? std::optional(x->constant) : std::nullopt;
}

std::optional<Affine> AffineAnalysis::derive(Operation *op) {
  DimsRef shape = shapeOf(op->getResult(0));
  if (std::optional<Number> number = matchSplat(op->getResult(0)))
    return Affine::ofConstant(number->integer, shape.size());
  if (isa<IotaOp>(op)) {
    Affine x;
    for (size_t dim = 0; dim < shape.size(); ++dim)
      x.slopes.push_back(product(shape.drop_front(dim + 1)));
    return x;
  }
  if (auto sums = dyn_cast<CumsumOp>(op)) {
    std::optional<int64_t> term = constantOf(sums.getInput());
    if (!term)
      return std::nullopt;
    Affine x = Affine::ofConstant(*term, shape.size());
    x.slopes[sums.getDim()] = *term;
    return x;
  }
  if (auto map = dyn_cast<MapOp>(op))
    return ofMap(map);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return ofConcat(concat);
  if (auto gather = dyn_cast<GatherOp>(op))
    return ofGather(gather);
  return isa<View>(op) ? ofView(op) : std::nullopt;
}

std::optional<Affine> AffineAnalysis::ofView(Operation *view) {
  std::optional<Affine> source = of(view->getOperand(0));
  if (!source)
    return std::nullopt;
  Affine x = Affine::ofConstant(source->constant, shapeOf(view->getResult(0)).size());
  if (auto slice = dyn_cast<SliceOp>(view)) {
    for (auto [dim, slope] : llvm::enumerate(source->slopes)) {
      x.constant += slope * slice.getStarts()[dim];
      x.slopes[dim] = slope * slice.getSteps()[dim];
    }
    return x;
  }
  std::optional<Dims> kept = dimsKeptBy(view);
  if (!kept)
    return source->isConstant() ? std::optional(x) : std::nullopt;
  for (auto [dim, slope] : llvm::zip_equal(*kept, source->slopes))
    if (dim != Broadcasted::kNone)
      x.slopes[dim] = slope;
  return x;
}

std::optional<Affine> AffineAnalysis::ofMap(MapOp op) {
  using enum Function;
  const Function function = op.getFunction();
  if (function == Select) {
    std::optional<int64_t> condition = constantOf(op.getOperand(0));
    return condition ? of(op.getOperand(*condition != 0 ? 1 : 2)) : std::nullopt;
  }
  SmallVector<Affine, 2> x;
  for (Value operand : op.getOperands()) {
    std::optional<Affine> known = of(operand);
    if (!known)
      return std::nullopt;
    x.push_back(*known);
  }
  const Type operandType = typeOf(op.getOperand(0)).getElementType();
  const Affine zero = Affine::ofConstant(0, x[0].slopes.size());
  auto at = [&](ArrayRef<int64_t> operands) {
    const Number result = apply(function, llvm::map_to_vector(operands, Number::ofInteger),
                                operandType, op.getType().getElementType());
    return Affine::ofConstant(result.integer, zero.slopes.size());
  };
  if (llvm::all_of(x, std::mem_fn(&Affine::isConstant)))
    return at(llvm::map_to_vector(x, std::mem_fn(&Affine::constant)));
  if (function == Add || function == Sub)
    return x[0].plus(x[1], function == Add ? 1 : -1);
  if (function == Neg)
    return zero.plus(x[0], -1);
  if (function == Mul && (x[0].isConstant() || x[1].isConstant()))
    return x[0].isConstant() ? zero.plus(x[1], x[0].constant) : zero.plus(x[0], x[1].constant);
  // `fits` refuses a cast that would change a number.
  if (function == Cast)
    return x[0];
  if (infoOf(function).signature != Signature::Comparison)
    return std::nullopt;
  // A comparison depends only on the sign of the difference.
  const auto [least, most] = x[0].plus(x[1], -1).boundsIn(shapeOf(op));
  const Affine result = at({least, 0});
  return result == at({most, 0}) && result == at({std::clamp<int64_t>(0, least, most), 0})
             ? std::optional(result)
             : std::nullopt;
}

// The longest part gives the line, and all the others must lie on it.
std::optional<Affine> AffineAnalysis::ofConcat(ConcatOp op) {
  const int64_t dim = op.getDim();
  SmallVector<std::pair<Affine, int64_t>> parts;
  std::optional<Affine> whole;
  int64_t start = 0, longest = 0;
  for (Value input : op.getInputs()) {
    std::optional<Affine> part = of(input);
    if (!part)
      return std::nullopt;
    const int64_t length = parts.emplace_back(*part, shapeOf(input)[dim]).second;
    if (length > longest) {
      longest = length;
      whole = Affine{part->constant - start * part->slopes[dim], part->slopes};
    }
    start += length;
  }
  Affine expected = *whole;
  for (auto [part, length] : parts) {
    if (length == 1)
      part.slopes[dim] = expected.slopes[dim];
    if (part != expected)
      return std::nullopt;
    expected.constant += length * expected.slopes[dim];
  }
  return whole;
}

std::optional<Affine> AffineAnalysis::ofGather(GatherOp op) {
  std::optional<Affine> table = of(op.getTable()), indices = of(op.getIndices());
  if (!table || !indices)
    return std::nullopt;
  const int64_t batch = op.getBatchDims();
  const auto [least, most] = indices->boundsIn(shapeOf(op.getIndices()));
  if (least < 0 || most >= shapeOf(op.getTable())[batch])
    return std::nullopt;
  Affine x = Affine::ofConstant(table->constant, indices->slopes.size());
  std::copy_n(table->slopes.begin(), batch, x.slopes.begin());
  x = x.plus(*indices, table->slopes[batch]);
  x.slopes.append(table->slopes.begin() + batch + 1, table->slopes.end());
  return x;
}

} // namespace dtc
