// The questions about values and dimensions that graph.h and factor.h declare.
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc::graph {

bool areAscendingDims(DimsRef dims, int64_t rank) {
  int64_t previous = -1;
  for (int64_t dim : dims)
    if (std::exchange(previous, dim) >= dim)
      return false;
  return previous < rank;
}

std::optional<Number> matchSplat(Value tensor) {
  while (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    tensor = broadcast.getInput();
  auto constant = tensor.getDefiningOp<ConstantOp>();
  if (!constant || typeOf(tensor).getRank() > 0)
    return std::nullopt;
  return constant.evaluate({}).front().elements.front();
}

SmallVector<Value> forEachWanted(ArrayRef<bool> wanted, function_ref<Tensor(unsigned)> gradientOf) {
  SmallVector<Value> gradients(wanted.size());
  for (auto [operand, isWanted] : llvm::enumerate(wanted))
    if (isWanted)
      gradients[operand] = gradientOf(operand);
  return gradients;
}

bool carriesGradient(OpOperand &operand) {
  auto op = dyn_cast<Differentiable>(operand.getOwner());
  auto isFloat = [](Value value) { return isa<FloatType>(typeOf(value).getElementType()); };
  if (isa<ScanOp>(operand.getOwner()))
    return isFloat(operand.get());
  return op && llvm::any_of(op->getResults(), isFloat) && isFloat(operand.get()) &&
         op.passesGradientTo(operand.getOperandNumber());
}

void spreadVaried(ArrayRef<Operation *> ops, DenseSet<Value> &varied) {
  for (Operation *op : ops)
    for (OpOperand &operand : op->getOpOperands())
      if (varied.contains(operand.get()) && carriesGradient(operand))
        for (Value result : op->getResults())
          if (isa<FloatType>(typeOf(result).getElementType()))
            varied.insert(result);
}

DenseSet<Value> reachedByGradient(Value loss) {
  DenseSet<Value> reached = {loss};
  SmallVector<Value> pending = {loss};
  auto reach = [&](Value value) {
    if (reached.insert(value).second)
      pending.push_back(value);
  };
  while (!pending.empty()) {
    const auto value = cast<OpResult>(pending.pop_back_val());
    Operation *op = value.getOwner();
    // The path through a scan's body tells which of its inputs a result depends on.
    if (auto scan = dyn_cast<ScanOp>(op)) {
      reach(yieldOf(scan).getValues()[value.getResultNumber()]);
    } else if (auto around = dyn_cast<ScanOp>(op->getParentOp()); around && isa<ArgumentOp>(op)) {
      auto argument = cast<ArgumentOp>(op);
      reach(inputOf(argument));
      if (isCarried(argument))
        reach(yieldOf(around).getValues()[argument.getIndex()]);
    } else {
      for (OpOperand &operand : op->getOpOperands())
        if (carriesGradient(operand))
          reach(operand.get());
    }
  }
  return reached;
}

SmallVector<Factor, 4> elementwiseFactors(DimsRef shape, unsigned tensors) {
  SmallVector<Factor, 4> factors;
  for (int64_t dim : range(0, std::ssize(shape))) {
    Factor &factor = factors.emplace_back(Factor{.splittableSize = shape[dim]});
    for (unsigned tensor = 0; tensor < tensors; ++tensor)
      factor.uses.push_back({tensor, dim});
  }
  return factors;
}

} // namespace dtc::graph
