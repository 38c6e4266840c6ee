#include "compiler/control/region_body.h"

#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc {

using namespace graph;

bool isFree(Operation *op) { return isa<ConstantOp, IotaOp, View>(op) || isWidening(op); }

bool isGiven(Operation *op) { return isa<ReadOp, InputOp, ScalarOp, ArgumentOp, IterationOp>(op); }

bool isSlight(Operation *op) {
  return isFree(op) || isGiven(op) ||
         (isa<MapOp, WhenOp>(op) && typeOf(op->getResult(0)).getNumElements() == 1);
}

void eraseUnusedOps(Block &code) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void restoreDataflowOrder(Block &code) {
  DenseSet<Operation *> placed;
  DenseMap<Operation *, SmallVector<Operation *, 1>> waiting;
  for (Operation *next : llvm::to_vector(llvm::make_pointer_range(code))) {
    SmallVector<Operation *> ready = {next};
    while (!ready.empty()) {
      Operation *op = ready.pop_back_val();
      auto missing = llvm::find_if(op->getOperands(), [&](Value operand) {
        return !placed.contains(operand.getDefiningOp());
      });
      if (missing != op->operand_end()) {
        waiting[(*missing).getDefiningOp()].push_back(op);
        continue;
      }
      op->moveBefore(&code, code.end());
      placed.insert(op);
      llvm::append_range(ready, llvm::reverse(waiting.lookup(op)));
    }
  }
}

RegionBody::RegionBody(Location location)
    : code(std::make_unique<Block>()), b(location, location.getContext()) {
  b.setInsertionPointToEnd(code.get());
}

Value RegionBody::addInput(Value outer) {
  outerValues.push_back(outer);
  return ArgumentOp::create(b, outer.getLoc(), outer.getType(), std::ssize(outerValues) - 1);
}

Value RegionBody::carry(Value first) { return addInput(first); }

Value RegionBody::lookup(Value outer) {
  if (!mapping.contains(outer)) {
    if (isFree(outer.getDefiningOp()))
      copy(outer.getDefiningOp());
    else
      map(outer, addInput(outer));
  }
  return mapping.lookup(outer);
}

void RegionBody::copy(Operation *op) {
  for (Value operand : op->getOperands())
    lookup(operand);
  b.clone(*op, mapping);
}

void RegionBody::finish(Control op, ValueRange yielded) {
  YieldOp::create(b, op.getLoc(), yielded);
  op->getRegion(0).push_back(code.release());
}

} // namespace dtc
