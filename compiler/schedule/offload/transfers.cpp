#include "compiler/schedule/offload/transfers.h"

#include "compiler/analysis/aliases.h"
#include "dialects/plan/plan.h"

using namespace mlir;

namespace dtc::offload {

using namespace graph;
using namespace transfer;

int64_t Places::take(Type tensor) {
  auto bytes = llvm::alignTo(specOf(tensor).bytes(), plan::PlanDialect::kAlignment);
  return std::exchange(end, end + static_cast<int64_t>(bytes));
}

SmallVector<OpOperand *> usesOf(Value root) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : root.getUses()) {
    if (isAlias(use.getOwner()))
      uses.append(usesOf(use.getOwner()->getResult(0)));
    else
      uses.push_back(&use);
  }
  return uses;
}

void swapOutOver(Value value, int64_t place, Value old, Origin origin) {
  Value root = rootOf(value);
  Operation *last = root.getDefiningOp();
  auto follow = [&](Operation *op) {
    if (!isHandOver(op) && last->isBeforeInBlock(op))
      last = op;
  };
  if (old) {
    follow(old.getDefiningOp());
    for (OpOperand *use : usesOf(old))
      follow(use->getOwner());
  }
  // No swap-out may come between the swap-ins that stand for the values on entry.
  while (isa_and_present<SwapInOp>(last->getNextNode()))
    last = last->getNextNode();
  Builder b(origin, last->getBlock(), std::next(last->getIterator()));
  SwapOutOp::create(b, root, place);
}

void removeNeedlessTransfers(Block &code) {
  // The swap-ins whose places have not been written since.
  DenseMap<int64_t, SmallVector<Value, 1>> current;
  for (Operation &op : llvm::make_early_inc_range(code)) {
    if (auto swapIn = dyn_cast<SwapInOp>(op))
      current[swapIn.getOffset()].push_back(swapIn);
    auto own = dyn_cast<SwapOutOp>(op);
    if (own && llvm::is_contained(current[own.getOffset()], rootOf(own.getValue())))
      own.erase();
    else
      op.walk([&](SwapOutOp swapOut) { current.erase(swapOut.getOffset()); });
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
    if ((isAlias(&op) || isa<SwapInOp>(op)) && op.use_empty())
      op.erase();
}

} // namespace dtc::offload
