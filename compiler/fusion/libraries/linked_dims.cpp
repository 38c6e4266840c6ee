#include "compiler/fusion/libraries/linked_dims.h"

#include "compiler/fusion/fusible.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

LinkedDims::LinkedDims(ProgramOp program, function_ref<bool(DotOp)> isPaddable) {
  visit(*program.getBody(), isPaddable);
  for (const auto &[use, axes] : uses)
    for (auto [dim, axis] : llvm::enumerate(axes))
      if (int64_t given = axisThatGives(use->get(), dim); axis != kFixed && given != kFixed)
        classes.join(axis, given);
  classes.compress();
}

LinkedDims::Axes LinkedDims::merged(Axes axes) const {
  for (int64_t &axis : axes)
    if (axis != kFixed)
      axis = classes[axis];
  return axes;
}

int64_t LinkedDims::newAxis() {
  classes.grow(numAxes + 1);
  return numAxes++;
}

LinkedDims::Axes LinkedDims::newAxes(Value tensor) {
  return llvm::map_to_vector(shapeOf(tensor), [&](int64_t) { return newAxis(); });
}

/// A broadcast has no axes of its own, since each reader can have one of the size that it needs.
int64_t LinkedDims::axisThatGives(Value tensor, int64_t dim) const {
  if (auto repeated = tensor.getDefiningOp<BroadcastOp>()) {
    const int64_t *kept = llvm::find(repeated.getDims(), dim);
    return kept == repeated.getDims().end()
               ? kFixed
               : axisThatGives(repeated.getInput(), kept - repeated.getDims().begin());
  }
  auto found = results.find(tensor);
  return found == results.end() ? kFixed : found->second[dim];
}

/// This goes backwards, since whether an op is paddable depends on what reads it.
void LinkedDims::visit(Block &code, function_ref<bool(DotOp)> isPaddable) {
  for (Operation &op : llvm::reverse(code)) {
    if (auto loop = dyn_cast<LoopOp>(op))
      addCarried(loop);
    if (isa<Control, FuncOp>(op))
      visit(op.getRegion(0).front(), isPaddable);
    else if (auto argument = dyn_cast<ArgumentOp>(op))
      addArgument(argument);
    else if (auto reshape = dyn_cast<ReshapeOp>(op); reshape && sparesCopy(reshape))
      addReshape(reshape);
    else if (auto dot = dyn_cast<DotOp>(op); dot ? isPaddable(dot) : sparesCopy(&op))
      addFactors(&op);
    noteOperandsOf(&op);
  }
}

bool LinkedDims::sparesCopy(Operation *op) const {
  // The update works on state, which keeps its shapes.
  if (!isa<MapOp, ReduceOp, BarrierOp, ReshapeOp, TransposeOp, SliceOp, PadOp, ConcatOp, GatherOp,
           ScatterOp>(op) ||
      phaseOf(op) == Phase::Update)
    return false;
  // A reduction shares the kernel of its operand, and a scatter is added in place, but only if the
  // shapes are equal.
  if (isa<ReduceOp>(op) || llvm::any_of(op->getOperands(), [](Value operand) {
        auto scatter = operand.getDefiningOp<ScatterOp>();
        return scatter && addendOf(scatter);
      }))
    return true;
  return wanted.contains(op->getResult(0)) && !dense.contains(op->getResult(0));
}

void LinkedDims::addFactors(Operation *op) {
  SmallVector<Value> tensors = op->getOperands();
  tensors.push_back(op->getResult(0));
  auto axes = llvm::map_to_vector(
      tensors, [](Value tensor) { return Axes(shapeOf(tensor).size(), kFixed); });
  for (const Factor &factor : cast<Shardable>(op).getFactors()) {
    // Not along a dimension that the op cuts or joins, nor along the indices of a lookup.
    const bool runsThrough = llvm::all_of(factor.uses, [&](FactorUse use) {
      return use.count == 1 &&
             shapeOf(tensors[use.tensorIndex])[use.first] == factor.splittableSize &&
             !(isa<GatherOp, ScatterOp>(op) && use.tensorIndex == 1);
    });
    if (!runsThrough || (factor.isLookedUp && isa<GatherOp>(op)))
      continue;
    const int64_t axis = newAxis();
    for (FactorUse use : factor.uses)
      axes[use.tensorIndex][use.first] = axis;
  }
  for (auto [use, own] : llvm::zip(op->getOpOperands(), axes))
    uses[&use] = own;
  results[op->getResult(0)] = axes.back();
}

/// Only a dimension that is neither split nor merged runs through a reshape.
void LinkedDims::addReshape(ReshapeOp reshape) {
  DimsRef from = shapeOf(reshape.getInput()), to = shapeOf(reshape);
  Axes before(from.size(), kFixed), after(to.size(), kFixed);
  for (size_t i = 0; i < from.size(); ++i)
    for (size_t j = 0; j < to.size(); ++j)
      if (from[i] > 1 && from[i] == to[j] &&
          product(from.drop_front(i)) == product(to.drop_front(j)))
        before[i] = after[j] = newAxis();
  uses[&reshape.getInputMutable()] = before;
  results[reshape] = after;
}

/// What a loop carries has the same axes wherever it appears.
void LinkedDims::addCarried(LoopOp loop) {
  YieldOp yield = yieldOf(loop);
  for (unsigned index = 0; index < loop.getCarried(); ++index) {
    const Axes axes = newAxes(loop.getResult(index));
    uses[&loop->getOpOperand(index)] = axes;
    uses[&yield->getOpOperand(index)] = axes;
    results[loop.getResult(index)] = axes;
  }
}

/// An input is padded before its loop only if it stays in use all through the loop anyway.
void LinkedDims::addArgument(ArgumentOp argument) {
  auto loop = dyn_cast<LoopOp>(argument->getParentOp());
  if (!loop || !(isCarried(argument) || loop.getResident()))
    return;
  OpOperand *input = &loop->getOpOperand(argument.getIndex());
  if (!uses.contains(input))
    uses[input] = newAxes(argument);
  results[argument] = uses.at(input);
}

void LinkedDims::noteOperandsOf(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    if (uses.contains(&use) || (isa<BroadcastOp>(op) && wanted.contains(op->getResult(0))))
      wanted.insert(use.get());
    // Products and generated kernels can read a slice where it lies.
    else if (isa<ReshapeOp>(op) ? dense.contains(op->getResult(0))
                                : !isFusible(op) && !isa<DotOp>(op))
      dense.insert(use.get());
  }
}

} // namespace dtc::fusion
