#include "compiler/structure/vectorize.h"

#include "dialects/graph/scan.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// What `dims` become when time enters as dimension 0.
Dims afterTime(DimsRef dims) {
  return llvm::map_to_vector(dims, [](int64_t dim) { return dim + 1; });
}

Dims withTime(DimsRef dims) { return join({{0}, afterTime(dims)}); }

template <typename Op>
Op copyWith(Builder &b, Op op, ValueRange operands, DimsRef shape) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(typeOf(op->getResult(0)).clone(shape));
  return cast<Op>(copy);
}

/// The steps become more examples of a batch.
Value mergeWithBatch(Builder &b, Value stack) {
  const DimsRef shape = shapeOf(stack);
  return reshape({b, stack}, join({{shape[0] * shape[1]}, shape.drop_front(2)}));
}

Value vectorizeDot(Builder &b, DotOp op, Steps lhs, Steps rhs, int64_t steps) {
  const bool isBatched = lhs.isStacked && rhs.isStacked;
  // Time is the first batch dimension, or else the first free one of the operand that has it.
  const int64_t position = isBatched ? 0
                                     : std::ssize(op.getLhsBatch()) +
                                           (lhs.isStacked ? 0 : std::ssize(op.getFreeDims(0)));
  Dims shape(shapeOf(op));
  shape.insert(shape.begin() + position, steps);
  DotOp all = copyWith(b, op, {lhs.value, rhs.value}, shape);
  if (lhs.isStacked) {
    all.setLhsBatch(isBatched ? withTime(op.getLhsBatch()) : afterTime(op.getLhsBatch()));
    all.setLhsContracted(afterTime(op.getLhsContracted()));
  }
  if (rhs.isStacked) {
    all.setRhsBatch(isBatched ? withTime(op.getRhsBatch()) : afterTime(op.getRhsBatch()));
    all.setRhsContracted(afterTime(op.getRhsContracted()));
  }
  if (position == 0)
    return all;
  return transpose({b, all}, join({{position}, otherDims(std::ssize(shape), {position})}));
}

/// The operand of a convolution that is its weight, if it has one.
std::optional<unsigned> weightOf(ConvolveOp op) {
  if (op.getTensor(ConvolutionTensor::Weight) == op.getResult())
    return std::nullopt;
  return op.getTensor(ConvolutionTensor::Output) == op.getResult() ? 1 : 0;
}

Value vectorizeConvolution(Builder &b, ConvolveOp op, ArrayRef<Steps> operands, int64_t steps) {
  const auto merged = llvm::map_to_vector(operands, [&](Steps operand) {
    return operand.isStacked ? mergeWithBatch(b, operand.value) : operand.value;
  });
  Dims shape(shapeOf(op));
  shape.front() *= steps;
  return reshape({b, copyWith(b, op, merged, shape)}, join({{steps}, shapeOf(op)}));
}

} // namespace

Value stackOf(Builder &b, Steps operand, int64_t steps) {
  if (operand.isStacked)
    return operand.value;
  const DimsRef shape = shapeOf(operand.value);
  return broadcast({b, operand.value}, join({{steps}, shape}), range(1, std::ssize(shape) + 1));
}

bool canVectorize(Operation *op, ArrayRef<bool> isStacked) {
  if (auto convolution = dyn_cast<ConvolveOp>(op)) {
    const std::optional<unsigned> weight = weightOf(convolution);
    return weight && !isStacked[*weight];
  }
  // A copy of a shared table for each step would cost more than it saves.
  if (auto lookup = dyn_cast<GatherOp>(op))
    return isStacked[0] || lookup.getBatchDims() == 0;
  return isa<MapOp, View, PadOp, ConcatOp, ReduceOp, CountOp, CumsumOp, DotOp>(op);
}

Value vectorize(Builder &b, Operation *op, ArrayRef<Steps> operands, int64_t steps) {
  const Dims shape = join({{steps}, shapeOf(op->getResult(0))});
  if (auto product = dyn_cast<DotOp>(op))
    return vectorizeDot(b, product, operands[0], operands[1], steps);
  if (auto convolution = dyn_cast<ConvolveOp>(op))
    return vectorizeConvolution(b, convolution, operands, steps);
  if (auto lookup = dyn_cast<GatherOp>(op); lookup && !operands[0].isStacked)
    return copyWith(b, lookup, {operands[0].value, operands[1].value}, shape);
  if (auto counted = dyn_cast<CountOp>(op)) {
    CountOp same = copyWith(b, counted, operands[0].value, {});
    same.setDims(afterTime(counted.getDims()));
    return stackOf(b, {same, /*isStacked=*/false}, steps);
  }

  const auto stacks =
      llvm::map_to_vector(operands, [&](Steps operand) { return stackOf(b, operand, steps); });
  Operation *all = b.clone(*op);
  all->setOperands(stacks);
  all->getResult(0).setType(stackedTypeOf(op->getResult(0).getType(), steps));
  llvm::TypeSwitch<Operation *>(all)
      .Case([](BroadcastOp copy) { copy.setDims(withTime(copy.getDims())); })
      .Case([](TransposeOp copy) { copy.setPermutation(withTime(copy.getPermutation())); })
      .Case<SliceOp, PadOp>([](auto copy) {
        copy.setStarts(join({{0}, copy.getStarts()}));
        copy.setSteps(join({{1}, copy.getSteps()}));
      })
      .Case<ConcatOp, CumsumOp>([](auto copy) { copy.setDim(copy.getDim() + 1); })
      .Case([](ReduceOp copy) { copy.setDims(afterTime(copy.getDims())); })
      .Case([](GatherOp copy) { copy.setBatchDims(copy.getBatchDims() + 1); });
  return all->getResult(0);
}

bool canContractSteps(Operation *op) {
  if (auto convolution = dyn_cast<ConvolveOp>(op))
    return !weightOf(convolution);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return scatter.getBatchDims() == 0;
  return isa<DotOp>(op);
}

Value contractSteps(Builder &b, Operation *op, ArrayRef<Value> stacks) {
  const DimsRef shape = shapeOf(op->getResult(0));
  if (auto convolution = dyn_cast<ConvolveOp>(op))
    return copyWith(b, convolution, {mergeWithBatch(b, stacks[0]), mergeWithBatch(b, stacks[1])},
                    shape);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return copyWith(b, scatter, stacks, shape);
  DotOp sum = copyWith(b, cast<DotOp>(op), stacks, shape);
  sum.setLhsBatch(afterTime(sum.getLhsBatch()));
  sum.setRhsBatch(afterTime(sum.getRhsBatch()));
  sum.setLhsContracted(withTime(sum.getLhsContracted()));
  sum.setRhsContracted(withTime(sum.getRhsContracted()));
  return sum;
}

} // namespace dtc
