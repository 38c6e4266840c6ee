#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc::kernel {

LogicalResult DecompositionOp::verify() {
  if (getBatch() < 1 || getSize() < 1 || getScratch() < 1)
    return emitOpError("needs positive sizes");
  return success();
}

SmallVector<Type> DecompositionOp::getElementTypes() {
  return {getType(), getType(), IntegerType::get(getContext(), 8)};
}

graph::Dims DecompositionOp::getBufferSizes() {
  int64_t rows = getBatch() * getSize();
  return {rows * getSize(), rows * (getSize() + graph::DecomposeOp::kExtraRows), getScratch()};
}

unsigned DecompositionOp::getNumOutputs() { return 2; }

int64_t DecompositionOp::getFlops() {
  return getBatch() * graph::DecomposeOp::flopsOf(getKind(), getSize());
}

} // namespace dtc::kernel
