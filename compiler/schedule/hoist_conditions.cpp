// The host decides whether a branch runs and where a limited loop stops, so it must read those
// conditions from the GPU. If a condition is computed just before its region, the GPU has nothing
// to do during that round trip. If it is computed first, the host reads it while the GPU is busy:
//
//   forward, limit, loop(limit), backward  =>  limit, forward, loop(limit), backward
#include "compiler/memory/aliases.h"
#include "compiler/passes.h"
#include "compiler/schedule/memory_use.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_HOISTCONDITIONS
#include "compiler/passes.h.inc"

namespace {

using Ops = llvm::SetVector<Operation *>;

/// What the host reads before it runs the op's region, or null.
Value conditionOf(Operation *op) {
  if (auto loop = dyn_cast<graph::LoopOp>(op))
    return loop.getLimit();
  auto branch = dyn_cast<graph::IfOp>(op);
  return branch ? branch.getPredicate() : Value();
}

/// The ops that `value` needs. Empty if their results pass `mostBytes`, or if one of them cannot
/// move freely, as a region or a fetch cannot.
Ops cheapProducersOf(Value value, int64_t mostBytes) {
  Ops ops;
  ops.insert(value.getDefiningOp());
  int64_t bytes = 0;
  for (size_t next = 0; next < ops.size(); ++next) {
    Operation *op = ops[next];
    if (isa<kernel::CallOp, dist::CollectiveOp>(op)) {
      for (Value result : op->getResults())
        bytes += graph::bytesOf(result);
    } else if (!isAlias(op) && !isPreset(op)) {
      return {};
    }
    if (bytes > mostBytes)
      return {};
    for (Value operand : op->getOperands())
      ops.insert(operand.getDefiningOp());
  }
  return ops;
}

void hoistConditions(Block &code) {
  // Masks and counters are far below this share of the peak, and a forward pass is far above it.
  constexpr int64_t kShareOfPeak = 16;
  SmallVector<Operation *> order(llvm::make_pointer_range(code));
  if (llvm::none_of(order, [](Operation *op) { return conditionOf(op) != nullptr; }))
    return;
  const int64_t mostBytes = MemoryUse(code).peakBytes() / kShareOfPeak;
  Ops hoisted;
  for (Operation *op : order)
    if (Value condition = conditionOf(op))
      hoisted.insert_range(cheapProducersOf(condition, mostBytes));
  for (Operation *op : llvm::reverse(order))
    if (hoisted.contains(op) && op != &code.front())
      op->moveBefore(&code.front());
}

struct HoistConditions : impl::HoistConditionsBase<HoistConditions> {
  void runOnOperation() override {
    for (Block *code : graph::blocksOf(getOperation()))
      hoistConditions(*code);
  }
};

} // namespace
} // namespace dtc
