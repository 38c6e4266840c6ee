// Generated kernels and their bodies.
#include "dialects/graph/functions.h"
#include "dialects/kernel/kernel.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace dtc::kernel {
namespace {

using graph::DimsRef;

uint64_t loopsWithStride(DimsRef strides) {
  uint64_t loops = 0;
  for (auto [loop, stride] : llvm::enumerate(strides))
    loops |= uint64_t{stride != 0} << loop;
  return loops;
}

uint64_t firstLoops(size_t count) { return llvm::maskTrailingOnes<uint64_t>(count); }

bool isAddend(OpOperand &use) {
  auto scatter = dyn_cast<ScatterOp>(use.getOwner());
  return scatter && scatter.getAddend() == use.get() && &use != &scatter.getBufferMutable();
}

LogicalResult verifyBuffers(LoopsOp kernel) {
  Block &body = *kernel.getBody();
  if (kernel.getInputs() < 0 || kernel.getInputs() >= body.getNumArguments())
    return kernel.emitOpError("needs its inputs and at least one output as arguments");
  for (BlockArgument buffer : body.getArguments()) {
    bool isInput = buffer.getArgNumber() < kernel.getInputs();
    if (!isa<MemRefType>(buffer.getType()))
      return kernel.emitOpError("takes only buffers");
    if (!isInput && buffer.use_empty())
      return kernel.emitOpError() << "never writes buffer " << buffer.getArgNumber();
    for (OpOperand &use : buffer.getUses())
      if ((isa<LoadOp>(use.getOwner()) || isAddend(use)) != isInput)
        return use.getOwner()->emitOpError(isInput ? "writes to an input" : "reads an output");
  }
  return success();
}

LogicalResult verifyWrites(LoopsOp kernel) {
  DenseMap<Value, uint64_t> varying = kernel.findVaryingLoops();
  uint64_t parallel = firstLoops(kernel.getParallel().size());
  for (auto store : kernel.getOps<StoreOp>()) {
    uint64_t loops = loopsWithStride(store.getStrides());
    bool isPerWorkItem = loops == parallel && (varying[store.getValue()] & ~parallel) == 0;
    if (!isPerWorkItem && loops != firstLoops(kernel.getSizes().size()))
      return store.emitOpError("stores several values to one element");
  }
  auto sums = kernel.getOps<StoreSumOp>();
  for (auto sum : sums) {
    uint64_t loops = loopsWithStride(sum.getStrides());
    if (kernel.getSequential().empty() ||
        (loops | parallel) != firstLoops(kernel.getSizes().size()))
      return sum.emitOpError(
          "needs a position that varies along sequential loops, and all of them");
    if ((loops & parallel) == parallel)
      return sum.emitOpError("needs a parallel loop to run over");
    if (loops != loopsWithStride((*sums.begin()).getStrides()))
      return sum.emitOpError("must run over the same loops as the kernel's other sums");
  }
  auto writesOrReduces = [](Operation &op) {
    return isa<StoreOp, StoreSumOp, ScatterOp, ReduceOp>(op);
  };
  for (auto scatter : kernel.getOps<ScatterOp>()) {
    if (llvm::count_if(*kernel.getBody(), writesOrReduces) > 1)
      return scatter.emitOpError("must be the only op that writes or reduces");
    if (loopsWithStride(scatter.getStrides()) != parallel)
      return scatter.emitOpError("needs a position that varies along just the parallel loops");
    if (scatter.getAddend() && scatter.getAddend().getType() != scatter.getBuffer().getType())
      return scatter.emitOpError("needs an addend of the output's type");
  }
  return success();
}

} // namespace

LogicalResult LoopsOp::verify() {
  graph::Dims sizes = getSizes();
  constexpr size_t kMostLoops = 63;
  bool takesExtent = isFlat() && getSequential().empty();
  if (!takesExtent && llvm::any_of(sizes, [](int64_t size) { return size < 1; }))
    return emitOpError("needs loops of positive sizes");
  if (sizes.size() > kMostLoops)
    return emitOpError() << "has more than " << kMostLoops << " loops";
  for (Operation &op : *getBody()) {
    if (!isa<ConstantOp, IndexOp, LoadOp, ApplyOp, ReduceOp, StoreOp, StoreSumOp, ScatterOp>(op))
      return op.emitOpError("does not belong in a kernel");
    if (auto strided = dyn_cast<Strided>(op);
        strided && strided.getStrides().size() != sizes.size())
      return op.emitOpError() << "needs a stride for each of " << sizes.size() << " loops";
  }
  return success(succeeded(verifyBuffers(*this)) && succeeded(verifyWrites(*this)));
}

void LoopsOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  for (BlockArgument buffer : region.getArguments()) {
    int64_t output = buffer.getArgNumber() - getInputs();
    setName(buffer,
            output < 0 ? fmt::format("in{}", buffer.getArgNumber()) : fmt::format("out{}", output));
  }
}

DenseMap<Value, uint64_t> LoopsOp::findVaryingLoops() {
  DenseMap<Value, uint64_t> varying;
  for (Operation &op : *getBody()) {
    auto strided = dyn_cast<Strided>(op);
    uint64_t loops = strided ? loopsWithStride(strided.getStrides()) : 0;
    for (Value operand : op.getOperands())
      loops |= varying.lookup(operand);
    if (isa<ReduceOp>(op))
      loops &= firstLoops(getParallel().size());
    for (Value result : op.getResults())
      varying[result] = loops;
  }
  return varying;
}

int64_t LoopsOp::getFlops(int64_t extent) {
  DenseMap<Value, uint64_t> varying = findVaryingLoops();
  int64_t flops = 0, steps = graph::product(getSequential());
  for (Operation &op : *getBody()) {
    if (!isa<ApplyOp, ReduceOp, StoreSumOp, ScatterOp>(op) ||
        !isa<FloatType>(op.getOperand(0).getType()))
      continue;
    bool isRepeated = !isa<ApplyOp>(op) || (varying[op.getResult(0)] >> getParallel().size()) != 0;
    flops += isRepeated ? steps : 1;
  }
  return flops * extent;
}

bool LoopsOp::mayOverwrite(unsigned output, unsigned input) {
  Value source = getBody()->getArgument(input);
  Value target = getBody()->getArgument(getInputs() + output);
  if (isa<ScatterOp>(*target.user_begin()))
    return source.hasOneUse() && isAddend(*source.use_begin());
  auto store = dyn_cast<StoreOp>(*target.user_begin());
  auto width = [](Value buffer) { return getElementTypeOrSelf(buffer).getIntOrFloatBitWidth(); };
  if (!store || !target.hasOneUse() || width(source) != width(target))
    return false;
  return llvm::all_of(source.getUsers(), [&](Operation *user) {
    auto load = cast<LoadOp>(user);
    return !load.getShift() && load.getOffset() == store.getOffset() &&
           load.getStrides() == store.getStrides();
  });
}

LogicalResult ApplyOp::verify() {
  const graph::FunctionInfo &info = graph::infoOf(getFunction());
  if (getInputs().size() != info.arity)
    return emitOpError() << "needs " << info.arity << " operands";
  Type type = getInputs().back().getType(), boolType = IntegerType::get(getContext(), 1);
  SmallVector<Type> expected(info.arity, type);
  if (info.signature == graph::Signature::Select)
    expected.front() = boolType;
  Type resultType = info.signature == graph::Signature::Comparison ? boolType : type;
  if (!graph::accepts(info.signature, type) || !llvm::equal(getOperandTypes(), expected) ||
      (info.signature != graph::Signature::Cast && getType() != resultType))
    return emitOpError() << "takes other types in '" << stringifyFunction(getFunction()) << "'";
  return success();
}

} // namespace dtc::kernel
