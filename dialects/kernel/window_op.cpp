#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc::kernel {

using graph::Dims;

LogicalResult WindowOp::verify() {
  Dims room(graph::shapeOf(getInput()));
  if (!llvm::all_equal({getDims().size(), getSteps().size(), getType().getShape().size()}))
    return emitOpError("needs a dimension and a step for each dimension of its result");
  for (auto [dim, step, size] : llvm::zip_equal(getDims(), getSteps(), getType().getShape())) {
    if (dim < 0 || dim >= std::ssize(room) || step < 0 || step * (size - 1) >= room[dim])
      return emitOpError("must stay inside its operand");
    room[dim] -= step * (size - 1);
  }
  return success();
}

AffineMap WindowOp::getSourceMap() {
  MLIRContext *context = getContext();
  SmallVector<AffineExpr> index(getInput().getType().getRank(), getAffineConstantExpr(0, context));
  for (auto [own, dim, step] : llvm::enumerate(getDims(), getSteps()))
    index[dim] = index[dim] + getAffineDimExpr(own, context) * step;
  return AffineMap::get(getType().getRank(), 0, index, context);
}

} // namespace dtc::kernel
