#include "compiler/fusion/libraries/products.h"

#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

void absorbNarrowing(Product product) {
  Value sums = product->getResult(0);
  Operation *user = sums.hasOneUse() ? *sums.user_begin() : nullptr;
  if (!isNarrowing(user) || typeOf(user->getResult(0)).getElementType() !=
                                typeOf(product->getOperand(0)).getElementType())
    return;
  sums.setType(user->getResult(0).getType());
  user->replaceAllUsesWith(ValueRange(sums));
  user->erase();
}

bool isMatrixProduct(DotOp op) {
  auto length = [&](unsigned operand, DimsRef dims) {
    return product(pick(shapeOf(op->getOperand(operand)), dims));
  };
  return !op.getType().getElementType().isF64() && length(0, op.getFreeDims(0)) > 1 &&
         length(1, op.getFreeDims(1)) > 1 && length(0, op.getLhsContracted()) > 1;
}

} // namespace dtc::fusion
