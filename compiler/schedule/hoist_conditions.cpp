// The host decides whether a branch runs and where a limited loop stops, so it must read those
// conditions from the GPU. If a condition is computed just before its region, the GPU has nothing
// to do during that round trip. If it is computed first, the host reads it while the GPU is busy:
//
//   forward, limit, loop(limit), backward  =>  limit, forward, loop(limit), backward
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/liveness.h"
#include "compiler/fusion/fusible.h"
#include "compiler/schedule/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_HOISTCONDITIONS
#include "compiler/schedule/passes.h.inc"

namespace {

using Ops = llvm::SetVector<Operation *>;

/// The operand that the host reads before it runs the op's region, or null.
OpOperand *conditionOf(Operation *op) {
  auto loop = dyn_cast<graph::LoopOp>(op);
  return isa<graph::IfOp>(op) || (loop && loop.getLimited()) ? &op->getOpOperands().back()
                                                             : nullptr;
}

/// Products and the other kernels of libraries are the work to hide behind. Regions and the
/// transfers of offloading must keep their order.
bool mayMove(Operation *op, SymbolTableCollection &symbols) {
  if (auto call = dyn_cast<kernel::CallOp>(op))
    return isa<kernel::LoopsOp>(symbols.lookupNearestSymbolFrom(op, call.getKernelAttr()));
  return fusion::isFusible(op) || isa<dist::CollectiveOp>(op) || isAlias(op) || isPreset(op);
}

/// The ops that `value` needs, or none if one of them may not move.
Ops movableProducersOf(Value value, SymbolTableCollection &symbols) {
  Ops ops;
  ops.insert(value.getDefiningOp());
  for (size_t next = 0; next < ops.size(); ++next) {
    if (!mayMove(ops[next], symbols))
      return {};
    for (Value operand : ops[next]->getOperands())
      ops.insert(operand.getDefiningOp());
  }
  return ops;
}

/// Fusion would otherwise move the kernel that computes `value` down, to join later scalars.
Value barrierAfter(Value value) {
  graph::Builder b(graph::originOf(value), value.getContext());
  b.setInsertionPointAfterValue(value);
  return graph::BarrierOp::create(b, value.getType(), value, /*tag=*/0);
}

void hoistConditions(Block &code, SymbolTableCollection &symbols) {
  Ops hoisted;
  DenseMap<Value, Value> barriers;
  for (Operation &op : code) {
    OpOperand *condition = conditionOf(&op);
    if (!condition)
      continue;
    Value value = condition->get();
    const Ops producers = movableProducersOf(value, symbols);
    hoisted.insert_range(producers);
    if (producers.empty() || !fusion::isFusible(rootOf(value).getDefiningOp()))
      continue;
    Value &barrier = barriers[value];
    if (!barrier)
      barrier = barrierAfter(value);
    condition->set(barrier);
    hoisted.insert(barrier.getDefiningOp());
  }
  if (hoisted.empty())
    return;
  const SmallVector<Operation *> order(llvm::make_pointer_range(code));
  for (Operation *op : llvm::reverse(order))
    if (hoisted.contains(op) && op != &code.front())
      op->moveBefore(&code.front());
}

struct HoistConditions : impl::HoistConditionsBase<HoistConditions> {
  void runOnOperation() override {
    if (!Target::of(getOperation()).readsConditionsEarly)
      return;
    SymbolTableCollection symbols;
    for (Block *code : graph::blocksOf(getOperation()))
      hoistConditions(*code, symbols);
  }
};

} // namespace
} // namespace dtc
