#include "compiler/structure/guards.h"

#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// The scalar by which `op` selects, or null if it does no such thing.
Value guardOf(Operation *op) {
  auto select = dyn_cast<MapOp>(op);
  if (!select || select.getFunction() != Function::Select)
    return nullptr;
  Value condition = select.getOperand(0);
  while (isa<BroadcastOp, ReshapeOp>(condition.getDefiningOp()))
    condition = condition.getDefiningOp()->getOperand(0);
  return shapeOf(condition).empty() ? condition : nullptr;
}

/// The when that `op` guards, if both keep the same old value.
WhenOp guardedWhen(Operation *op) {
  auto when = guardOf(op) ? op->getOperand(1).getDefiningOp<WhenOp>() : nullptr;
  return when && when.getOtherwise() == op->getOperand(2) ? when : nullptr;
}

DenseSet<Operation *> opsThatMatterOnlyIf(Value guard, Block &code) {
  DenseSet<Operation *> guarded;
  for (Operation &op : llvm::reverse(code)) {
    bool isGuarded = llvm::all_of(op.getUses(), [&](OpOperand &use) {
      return guarded.contains(use.getOwner()) ||
             (use.getOperandNumber() == 1 && guardOf(use.getOwner()) == guard);
    });
    if (isa<OutputOp>(op) || (op.getNumResults() > 0 && isGuarded && &op != guard.getDefiningOp()))
      guarded.insert(&op);
  }
  return guarded;
}

/// Returns whether anything changed.
bool moveGuard(Value guard, Block &code) {
  DenseSet<Operation *> guarded = opsThatMatterOnlyIf(guard, code);
  bool changed = false;
  for (MapOp select : llvm::to_vector(code.getOps<MapOp>())) {
    WhenOp when = guardOf(select) == guard ? guardedWhen(select) : nullptr;
    if (!when || !guarded.contains(when))
      continue;
    select.replaceAllUsesWith(when.getResult());
    select->setOperand(1, when.getValue());
    when.getValueMutable().set(select);
    changed = true;
  }
  restoreDataflowOrder(code);
  return changed;
}

/// Whether `op` guards the new value of a stack, which has other users.
bool guardsSharedStack(Operation *op, SymbolTableCollection &symbols) {
  auto old = guardOf(op) ? op->getOperand(2).getDefiningOp<ReadOp>() : nullptr;
  return old && !op->getOperand(1).hasOneUse() &&
         symbols.lookupNearestSymbolFrom<StateOp>(old, old.getStateAttr()).getMembersAttr();
}

} // namespace

void shareGuardedStacks(Block &code) {
  SymbolTableCollection symbols;
  DenseMap<Value, DenseSet<Operation *>> guarded;
  for (MapOp select : code.getOps<MapOp>()) {
    if (!guardsSharedStack(select, symbols) || guardedWhen(select))
      continue;
    Value guard = guardOf(select), fresh = select.getOperand(1);
    if (!guarded.contains(guard))
      guarded[guard] = opsThatMatterOnlyIf(guard, code);
    if (guarded[guard].contains(fresh.getDefiningOp()))
      fresh.replaceAllUsesExcept(select, select);
  }
  if (!guarded.empty())
    restoreDataflowOrder(code);
}

void moveGuardsIntoBranches(Block &code) {
  // Moving one guard uncovers the one around it.
  for (bool changed = true; changed;) {
    llvm::SmallSetVector<Value, 2> guards;
    for (Operation &op : code)
      if (guardedWhen(&op))
        guards.insert(guardOf(&op));
    changed = false;
    for (Value guard : guards)
      changed |= moveGuard(guard, code);
  }
}

} // namespace dtc
