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

} // namespace dtc::kernel
