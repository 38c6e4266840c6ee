#include "dialects/kernel/kernel.h"
#include "formats/plan/matrix_layout.h"

using namespace mlir;

namespace dtc::kernel {

using graph::Dims;
using graph::DimsRef;

int64_t reachOf(DimsRef layout, DimsRef batch, int64_t rows, int64_t columns) {
  int64_t elements = layout.front() + 1;
  for (auto [stride, size] : llvm::zip(layout.drop_front(), graph::join({batch, {rows, columns}})))
    elements += stride * (size - 1);
  return elements;
}

LogicalResult MatmulOp::verify() {
  if (llvm::any_of(graph::join({getBatch(), {getM(), getN(), getK()}}),
                   [](int64_t size) { return size < 1; }))
    return emitOpError("needs positive sizes");
  auto check = [&](StringRef name, DimsRef layout, int64_t rows, int64_t columns) -> LogicalResult {
    if (layout.size() != getBatch().size() + 3)
      return emitOpError() << "needs " << getBatch().size() + 3 << " numbers for " << name;
    if (!isMatrixLayout(rows, columns, layout.drop_back().back(), layout.back()))
      return emitOpError() << "needs contiguous rows or columns in " << name;
    if (*llvm::min_element(layout) < 0)
      return emitOpError() << "needs no negative number in " << name;
    return success();
  };
  if (getBias() && (!getBatch().empty() || getC().empty() || getC().back() != 1))
    return emitOpError("takes a bias only with contiguous rows in c and no batch");
  if (getAddend() && !getElementTypes().back().isF32())
    return emitOpError("takes an addend only with a result of f32");
  if (getActivation()) {
    if (getC() != DimsRef({0, getN(), 1}) || getElementTypes().back().getIntOrFloatBitWidth() != 16)
      return emitOpError("takes an activation only with one dense result of 16 bits");
    auto unfused = getUnfused()
                       ? SymbolTable::lookupNearestSymbolFrom<LoopsOp>(*this, getUnfusedAttr())
                       : LoopsOp();
    if (!unfused || !unfused.isFlat())
      return emitOpError("needs a flat kernel that applies its activation");
  }
  return success(succeeded(check("a", getA(), getM(), getK())) &&
                 succeeded(check("b", getB(), getK(), getN())) &&
                 succeeded(check("c", getC(), getM(), getN())));
}

Dims MatmulOp::getBufferSizes() {
  auto reach = [&](DimsRef layout, int64_t rows, int64_t columns) {
    return reachOf(layout, getBatch(), rows, columns);
  };
  return graph::join({{reach(getA(), getM(), getK()), reach(getB(), getK(), getN())},
                      Dims(getBias(), getN()),
                      Dims(1 + getAddend() + hasGeluInput(), reach(getC(), getM(), getN()))});
}

SmallVector<Type> MatmulOp::getElementTypes() {
  SmallVector<Type> types(2, getType());
  types.append(1 + getBias() + getAddend() + hasGeluInput(),
               getWide() ? Float32Type::get(getContext()) : getType());
  return types;
}

unsigned MatmulOp::getNumOutputs() { return getActivation() == Activation::Gelu ? 2 : 1; }

int64_t MatmulOp::getFlops() {
  return graph::product(getBatch()) * getM() * getN() * (2 * getK() + getBias() + getAddend());
}

} // namespace dtc::kernel
