#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc::kernel {

using graph::Dims;
using graph::DimsRef;
using graph::product;

LogicalResult CorrelationOp::verify() {
  if (!llvm::all_equal({getSizes().size(), getPositions().size(), getTaps().size(),
                        getStrides().size(), getDilations().size(), getPadding().size(),
                        size_t{kRank}}))
    return emitOpError("needs three spatial dimensions throughout");
  if (*llvm::min_element(graph::join({getSizes(),
                                      getPositions(),
                                      getTaps(),
                                      getStrides(),
                                      getDilations(),
                                      {getBatch(), getGroups(), getChannels(), getOutputs(),
                                       getPanel(), getParts() + 1}})) < 1)
    return emitOpError("needs positive sizes");
  if (!llvm::is_contained({0, 2, 4}, getWinograd()))
    return emitOpError("has Winograd's method only for tiles of 2 and 4");
  if (getWinograd() && (getTaps() != DimsRef({1, 3, 3}) || product(getStrides()) != 1 ||
                        product(getDilations()) != 1))
    return emitOpError("has Winograd's method only for a plain 3x3 filter");
  return success();
}

Dims CorrelationOp::getBufferSizes() {
  int64_t x = getBatch() * product(getSizes()) * getGroups() * getChannels();
  int64_t y = getBatch() * product(getPositions()) * getGroups() * getOutputs();
  int64_t side = getWinograd() + 2;
  int64_t filters = (getWinograd() ? side * side : product(getTaps())) * getGroups() *
                    getChannels() * llvm::divideCeilSigned(getOutputs(), getPanel()) * getPanel();
  return getParts() > 0 ? Dims{x, y, getParts() * filters} : Dims{x, filters, y};
}

SmallVector<Type> CorrelationOp::getElementTypes() {
  Type own = getType(), f32 = Float32Type::get(getContext());
  if (getParts() > 0)
    return {own, own, f32};
  return {own, f32, getWide() ? f32 : own};
}

// Those of the plain method, so that a step's count does not depend on how it is computed.
int64_t CorrelationOp::getFlops() {
  return 2 * getBatch() * product(getPositions()) * product(getTaps()) * getGroups() *
         getChannels() * getOutputs();
}

} // namespace dtc::kernel
