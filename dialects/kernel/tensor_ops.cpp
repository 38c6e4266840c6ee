// Calls, libraries' kernels and windows: the ops that concern whole tensors.
#include "dialects/kernel/kernel.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace dtc::kernel {

using graph::Dims;
using graph::DimsRef;

SmallVector<Operation *> definitionsOf(ModuleOp module) {
  return llvm::filter_to_vector(llvm::make_pointer_range(*module.getBody()),
                                llvm::IsaPred<LoopsOp, Library>);
}

//===--- kernel.matmul ---===//

bool isMatrixLayout(int64_t rows, int64_t columns, int64_t rowStride, int64_t columnStride) {
  return (columnStride == 1 && rowStride >= columns) || (rowStride == 1 && columnStride >= rows);
}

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

//===--- kernel.convolution ---===//

LogicalResult ConvolutionOp::verify() {
  size_t spatial = getStrides().size();
  if ((spatial != 2 && spatial != 3) ||
      !llvm::all_equal({getX().size(), getW().size(), getY().size(), spatial + 2,
                        getPadding().size() + 2, getDilations().size() + 2}))
    return emitOpError("needs two or three spatial dimensions throughout");
  if (*llvm::min_element(
          graph::join({getX(), getW(), getY(), getStrides(), getDilations(), {getGroups()}})) < 1)
    return emitOpError("needs positive sizes");
  return success();
}

Dims ConvolutionOp::getBufferSizes() {
  Dims sizes = {graph::product(getX()), graph::product(getW()), graph::product(getY())};
  std::swap(sizes[static_cast<int>(getComputed())], sizes.back());
  return sizes;
}

int64_t ConvolutionOp::getFlops() {
  return 2 * graph::product(getY()) * graph::product(getW().drop_front());
}

//===--- kernel.call ---===//

namespace {

LogicalResult verifyReach(CallOp call, Value tensor, int64_t offset, DimsRef strides,
                          DimsRef sizes) {
  int64_t least = offset, greatest = offset;
  for (auto [stride, size] : llvm::zip(strides, sizes))
    (stride < 0 ? least : greatest) += stride * (size - 1);
  if (least < 0 || greatest >= graph::typeOf(tensor).getNumElements())
    return call.emitOpError() << "reaches element " << (least < 0 ? least : greatest) << " of "
                              << tensor.getType();
  return success();
}

LogicalResult verifyCall(CallOp call, Library kernel, ArrayRef<Value> tensors) {
  for (auto [tensor, size] : llvm::zip_equal(tensors, kernel.getBufferSizes()))
    if (failed(verifyReach(call, tensor, size - 1, {}, {})))
      return failure();
  return success();
}

LogicalResult verifyCall(CallOp call, LoopsOp kernel, ArrayRef<Value> tensors, int64_t extent) {
  if (!kernel.isFlat() && extent != graph::product(kernel.getParallel()))
    return call.emitOpError() << "needs an extent of " << graph::product(kernel.getParallel());
  Dims sizes = kernel.isFlat() ? Dims{extent} : kernel.getSizes();
  for (auto [buffer, tensor] : llvm::zip_equal(kernel.getBody()->getArguments(), tensors))
    for (auto access : llvm::map_range(buffer.getUsers(), llvm::DynCastTo<Strided>)) {
      // Where a mask or a shift has a say, only the data knows.
      auto load = dyn_cast_if_present<LoadOp>(access.getOperation());
      if (access && !(load && (load.getMask() || load.getShift())) &&
          failed(verifyReach(call, tensor, access.getOffset(), access.getStrides(), sizes)))
        return failure();
    }
  return success();
}

} // namespace

LogicalResult CallOp::verify() {
  if (getExtents().empty() || llvm::any_of(getExtents(), [](int64_t n) { return n < 1; }))
    return emitOpError("needs a positive extent for each of at least one call");
  if (getNumOperands() % getNumCalls() != 0 || getNumResults() % getNumCalls() != 0)
    return emitOpError("needs as many operands and results for each call");
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *definition = getDefinition(symbols);
  if (!isa_and_present<LoopsOp, Library>(definition))
    return emitOpError() << "names no kernel: " << getKernelAttr();
  auto loops = dyn_cast<LoopsOp>(definition);
  auto library = dyn_cast<Library>(definition);
  auto elementType = [](Value value) { return getElementTypeOrSelf(value); };
  SmallVector<Type> expected =
      loops ? llvm::map_to_vector(loops.getBody()->getArguments(), elementType)
            : library.getElementTypes();
  int64_t inputs = loops ? loops.getInputs() : std::ssize(expected) - library.getNumOutputs();

  for (auto [call, extent] : llvm::enumerate(getExtents())) {
    SmallVector<Value> tensors = getCallInputs(call);
    llvm::append_range(tensors, getCallOutputs(call));
    if (std::ssize(getCallInputs(call)) != inputs ||
        !llvm::equal(llvm::map_range(tensors, elementType), expected))
      return emitOpError() << "needs tensors of " << expected << ", the first " << inputs
                           << " as operands";
    if (failed(loops ? verifyCall(*this, loops, tensors, extent)
                     : verifyCall(*this, library, tensors)))
      return failure();
  }
  return success();
}

OperandRange CallOp::getCallInputs(unsigned call) {
  size_t count = getNumOperands() / getNumCalls();
  return getArguments().slice(call * count, count);
}

ResultRange CallOp::getCallOutputs(unsigned call) {
  size_t count = getNumResults() / getNumCalls();
  return getOutputs().slice(call * count, count);
}

Operation *CallOp::getDefinition(SymbolTableCollection &symbols) {
  return symbols.lookupNearestSymbolFrom(*this, getKernelAttr());
}

int64_t CallOp::getFlops(SymbolTableCollection &symbols) {
  Operation *definition = getDefinition(symbols);
  if (auto library = dyn_cast<Library>(definition))
    return library.getFlops() * getNumCalls();
  return cast<LoopsOp>(definition).getFlops(llvm::sum_of(getExtents()));
}

bool CallOp::mayOverwrite(unsigned result, unsigned operand, SymbolTableCollection &symbols) {
  unsigned inputs = getNumOperands() / getNumCalls(), outputs = getNumResults() / getNumCalls();
  if (result / outputs != operand / inputs ||
      graph::bytesOf(getResult(result)) != graph::bytesOf(getOperand(operand)))
    return false;
  Operation *definition = getDefinition(symbols);
  if (auto matmul = dyn_cast<MatmulOp>(definition))
    return matmul.getAddend() && operand % inputs == inputs - 1;
  auto loops = dyn_cast<LoopsOp>(definition);
  return loops && loops.mayOverwrite(result % outputs, operand % inputs);
}

//===--- kernel.window ---===//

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
