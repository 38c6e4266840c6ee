// The sum of (x - mean)² needs the mean first, and so a second pass over x. The sums of x and x²
// need only one, but their difference loses all its digits if the mean is large. Instead, each part
// of n elements takes one of them as a pivot p, and sums d = x - p and d². For any mean,
//
//     sum((x - mean)²) = sum(d²) + (p - mean) * (2 * sum(d) + n * (p - mean))
//
// For the part [1001, 1002, 1004] and a mean of 1000, p = 1002 gives d = [-1, 0, 2], and so
// 5 + 2 * (2 * 1 + 3 * 2) = 21. No term is of the size of the mean. And since p belongs to the
// part, sum(d²) is typically twice the result, and never more than 2 * (n + 1) times.
#include "compiler/fusion/loops/pattern.h"
#include "compiler/fusion/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SHIFTVARIANCES
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

MapOp mapOf(Function function, Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  auto op = value.getDefiningOp<MapOp>();
  return op && op.getFunction() == function ? op : nullptr;
}

/// The subtraction in sum((x - y)²), or null if the op is no such sum.
MapOp findDistance(ReduceOp op) {
  MapOp square = mapOf(Function::Mul, op.getInput());
  if (op.getReduction() != Reduction::Sum || !square ||
      square.getOperand(0) != square.getOperand(1) ||
      !isa<Float32Type, Float64Type>(op.getType().getElementType()))
    return nullptr;
  return mapOf(Function::Sub, square.getOperand(0));
}

/// The mean for each result of `op`. Null unless each result sums just a part of the elements that
/// share a mean.
Tensor meanOfEachPart(ReduceOp op, BroadcastOp mean, Builder &b) {
  const Pattern repeated(shapeOf(mean), otherDims(mean.getType().getRank(), mean.getDims()));
  const DimsRef shape = shapeOf(op.getInput());
  Dims whole, left, varying;
  for (Pattern::Run run : repeated.runs) {
    if (!run.isFolded)
      varying.push_back(std::ssize(whole));
    whole.push_back(run.size);
  }
  // Each summed dimension must lie within a run along which the mean repeats, and shortens that.
  left = whole;
  for (int64_t dim : op.getDims()) {
    const int64_t inner = product(shape.drop_front(dim + 1)), outer = inner * shape[dim];
    const Dims runs = range(0, std::ssize(whole));
    const auto *run = llvm::find_if(runs, [&](int64_t i) {
      const int64_t stride = product(DimsRef(whole).drop_front(i + 1));
      return repeated.runs[i].isFolded && inner % stride == 0 && stride * whole[i] % outer == 0;
    });
    if (run == runs.end())
      return {};
    left[*run] /= shape[dim];
  }
  if (product(left) == product(pick(left, varying)))
    return {};
  Tensor means = reshape({b, mean.getInput()}, pick(left, varying));
  return reshape(broadcast(means, left, varying), shapeOf(op));
}

void shift(ReduceOp op) {
  MapOp distance = findDistance(op);
  auto mean = distance ? distance.getOperand(1).getDefiningOp<BroadcastOp>() : nullptr;
  Builder b(originOf(op), op);
  Tensor means = mean ? meanOfEachPart(op, mean, b) : Tensor();
  if (!means.value())
    return;

  // A part often starts at the corner of an image, which is less typical than a point inside it.
  const DimsRef shape = shapeOf(op.getInput()), folded = op.getDims();
  Dims starts(shape.size(), 0), single(shape);
  for (int64_t dim : folded) {
    starts[dim] = shape[dim] / 3;
    single[dim] = 1;
  }
  Tensor x = reshape({b, distance.getOperand(0)}, shape);
  Tensor pivots = reshape(slice(x, starts, Dims(shape.size(), 1), single), shapeOf(op));
  Tensor d = x - broadcast(pivots, shape, otherDims(x.rank(), folded));
  Tensor sums = reduce(Reduction::Sum, d, folded), squares = reduce(Reduction::Sum, d * d, folded);
  Tensor offsets = pivots - means;
  const auto count = static_cast<double>(product(pick(shape, folded)));
  op.replaceAllUsesWith((squares + offsets * (sums * 2 + offsets * count)).value());
  op.erase();
}

struct ShiftVariances : impl::ShiftVariancesBase<ShiftVariances> {
  void runOnOperation() override {
    for (Block *code : blocksOf(getOperation()))
      for (ReduceOp op : llvm::to_vector(code->getOps<ReduceOp>()))
        shift(op);
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
