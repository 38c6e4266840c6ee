#include "compiler/fusion/epilogue.h"

#include "compiler/fusion/grouping.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// Whether something that cannot compute the value on the way reads it, or a view of it.
bool isNeededInMemory(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isa<View>(user) ? isNeededInMemory(user->getResult(0)) : !isFusible(user);
  });
}

} // namespace

Epilogue findBias(Value matrix, int64_t columns) {
  Phase phase = phaseOf(matrix.getLoc());
  Type type = typeOf(matrix).getElementType();
  while (matrix.hasOneUse() &&
         (isa<ReshapeOp>(*matrix.user_begin()) || isWidening(*matrix.user_begin())))
    matrix = matrix.user_begin()->getResult(0);
  auto sum = matrix.hasOneUse() ? dyn_cast<MapOp>(*matrix.user_begin()) : MapOp();
  if (!sum || sum.getFunction() != Function::Add || phaseOf(sum.getLoc()) != phase)
    return {};
  auto repeated = sum.getOperand(sum.getOperand(0) == matrix).getDefiningOp<BroadcastOp>();
  Value result = sum;
  if (sum->hasOneUse() && isNarrowing(*sum->user_begin()))
    result = sum->user_begin()->getResult(0);
  if (!repeated || typeOf(result).getElementType() != type || !isNeededInMemory(result))
    return {};
  DimsRef shape = shapeOf(repeated);
  if (Pattern(shape, otherDims(std::ssize(shape), repeated.getDims())) !=
      Pattern({product(shape) / columns, columns}, {0}))
    return {};
  return {repeated.getInput(), result};
}

Epilogue findAddend(Value matrix, Operation *product) {
  while (matrix.hasOneUse() && isa<ReshapeOp>(*matrix.user_begin()))
    matrix = matrix.user_begin()->getResult(0);
  auto sum = matrix.hasOneUse() ? dyn_cast<MapOp>(*matrix.user_begin()) : MapOp();
  if (!sum || sum.getFunction() != Function::Add || !isF32(matrix))
    return {};
  Value addend = sum.getOperand(sum.getOperand(0) == matrix);
  while (auto reshape = addend.getDefiningOp<ReshapeOp>())
    addend = reshape.getInput();
  Operation *source = addend.getDefiningOp();
  // The sum rounds in another order, and a recomputed value must have the bits of the first.
  if (phaseOf(product->getLoc()) != Phase::Backward && !isa<ArgumentOp>(source))
    return {};
  if (isFusible(source) || !source->isBeforeInBlock(product))
    return {};
  return {addend, sum};
}

} // namespace dtc::fusion
