#include "compiler/fusion/libraries/epilogue.h"

#include "compiler/fusion/fusible.h"
#include "compiler/fusion/loops/pattern.h"
#include "compiler/fusion/phases.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

bool isNeededInMemory(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation *user) {
    return isa<View>(user) ? isNeededInMemory(user->getResult(0)) : !isFusible(user);
  });
}

Value throughReshapesAndWidenings(Value value) {
  while (value.hasOneUse() &&
         (isa<ReshapeOp>(*value.user_begin()) || isWidening(*value.user_begin())))
    value = value.user_begin()->getResult(0);
  return value;
}

Epilogue matchBias(Value matrix, int64_t columns) {
  matrix = throughReshapesAndWidenings(matrix);
  auto sum = matrix.hasOneUse() ? dyn_cast<MapOp>(*matrix.user_begin()) : MapOp();
  if (!sum || sum.getFunction() != Function::Add)
    return {};
  auto repeated = sum.getOperand(sum.getOperand(0) == matrix).getDefiningOp<BroadcastOp>();
  if (!repeated)
    return {};
  DimsRef shape = shapeOf(repeated);
  if (Pattern(shape, otherDims(std::ssize(shape), repeated.getDims())) !=
      Pattern({product(shape) / columns, columns}, {0}))
    return {};
  return {repeated.getInput(), sum};
}

Epilogue findBias(Value matrix, int64_t columns) {
  auto [values, sum] = matchBias(matrix, columns);
  if (!sum || fusionPhaseOf(sum.getDefiningOp()) != fusionPhaseOf(matrix.getDefiningOp()))
    return {};
  if (sum.hasOneUse() && isNarrowing(*sum.user_begin()))
    sum = sum.user_begin()->getResult(0);
  if (typeOf(sum).getElementType() != typeOf(matrix).getElementType() || !isNeededInMemory(sum))
    return {};
  return {values, sum};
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
  if (phaseOf(product) != Phase::Backward && !isa<ArgumentOp>(source))
    return {};
  if (isFusible(source) || !source->isBeforeInBlock(product))
    return {};
  return {addend, sum};
}

} // namespace dtc::fusion
