#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc::kernel {

using graph::ConvolutionTensor;
using graph::Dims;
using graph::product;

LogicalResult ConvolutionOp::verify() {
  size_t spatial = getStrides().size();
  if ((spatial != 2 && spatial != kMostSpatialDims) ||
      !llvm::all_equal({getX().size(), getW().size(), getY().size(), spatial + 2,
                        getPadding().size() + 2, getDilations().size() + 2}))
    return emitOpError("needs two or three spatial dimensions throughout");
  if (*llvm::min_element(
          graph::join({getX(), getW(), getY(), getStrides(), getDilations(), {getGroups()}})) < 1)
    return emitOpError("needs positive sizes");
  if (!isBlocked() && (getPanel() || getWide() || getWinograd() || getPartialSums()))
    return emitOpError("needs a positive panel to be wide, in parts or by Winograd's method");
  const ConvolutionTensor expected =
      getPartialSums() > 0 ? ConvolutionTensor::Weight : ConvolutionTensor::Output;
  if (isBlocked() && (!getChannelsLast() || getComputed() != expected))
    return emitOpError(
        "with a blocked weight needs the channels last, and computes only its output "
        "or the parts of its weight");
  return success();
}

Dims ConvolutionOp::getBufferSizes() {
  int64_t weight = product(getW());
  if (isBlocked()) {
    const int64_t side = getWinograd() + 2;
    const int64_t taps = getWinograd() ? side * side : product(getW().drop_front(2));
    const int64_t panels = llvm::divideCeilSigned(getW()[0] / getGroups(), getPanel());
    weight = std::max<int64_t>(getPartialSums(), 1) * getGroups() * panels * taps * getW()[1] *
             getPanel();
  }
  Dims sizes = {product(getX()), weight, product(getY())};
  std::swap(sizes[static_cast<int>(getComputed())], sizes.back());
  return sizes;
}

SmallVector<Type> ConvolutionOp::getElementTypes() {
  Type own = getType(), f32 = Float32Type::get(getContext());
  SmallVector<Type> types = {own, isBlocked() ? f32 : own, getWide() ? f32 : own};
  std::swap(types[static_cast<int>(getComputed())], types.back());
  return types;
}

// Winograd's method counts as the plain one, so that a step's FLOPs do not depend on the method.
int64_t ConvolutionOp::getFlops() { return 2 * product(getY()) * product(getW().drop_front()); }

} // namespace dtc::kernel
