// Each op gets a slot: its own position, or that of the op of the backward pass that it is to
// follow. Sorting by slot keeps the order within one, and so all dependencies.
#include "compiler/autodiff/observers.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

void hoistObservers(Operation *last) {
  Block &code = *last->getBlock();
  SmallVector<Operation *> order(llvm::make_pointer_range(code));
  DenseMap<Operation *, size_t> slots, earliest;
  for (auto [position, op] : llvm::enumerate(order))
    slots[op] = earliest[op] = position;
  size_t end = slots[last];
  ArrayRef<Operation *> following = ArrayRef(order).drop_front(end + 1);

  for (Operation *op : following) {
    size_t ready = 0;
    for (Value operand : op->getOperands())
      ready = std::max(ready, earliest[operand.getDefiningOp()]);
    earliest[op] = ready;
  }
  for (ArrayRef rest = following; !rest.empty();) {
    const Origin origin = originOf(rest.front());
    ArrayRef run = rest.take_while(
        [&](Operation *op) { return originOf(op).attribute() == origin.attribute(); });
    rest = rest.drop_front(run.size());
    if (origin.phase() != Phase::Backward)
      continue;
    size_t slot = 0;
    for (Operation *op : run)
      slot = std::max(slot, earliest[op]);
    for (Operation *op : run)
      slots[op] = slot;
  }

  // What an observer needs of the update, such as a counter or the unscaling, goes with it.
  for (Operation *op : llvm::reverse(following)) {
    if (slots[op] > end)
      continue;
    for (Value operand : op->getOperands()) {
      size_t &slot = slots[operand.getDefiningOp()];
      slot = std::min(slot, slots[op]);
    }
    if (op->getNumResults() == 1 && !shapeOf(op->getResult(0)).empty())
      setOrigin(op, originOf(op).withPhase(Phase::Backward).withPurpose(Purpose::Statistics));
  }
  llvm::stable_sort(order, [&](Operation *a, Operation *b) { return slots[a] < slots[b]; });
  for (Operation *op : order)
    op->moveBefore(&code, code.end());
}

} // namespace dtc
