#include "compiler/analysis/aliases.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/schedule/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SCHEDULE
#include "compiler/schedule/passes.h.inc"

namespace {

using namespace graph;
using Order = SmallVector<Operation *>;

int64_t totalBytes(ValueRange values) {
  return llvm::sum_of(llvm::map_range(values, [](Value value) { return graph::bytesOf(value); }));
}

SmallVector<Value> temporariesOf(Operation *op) {
  llvm::SetVector<Value, SmallVector<Value>> roots;
  for (Value operand : op->getOperands())
    if (isTemporary(operand))
      roots.insert(rootOf(operand));
  return roots.takeVector();
}

/// Whether the op only names memory that is set before its block runs.
bool isSource(Operation *op) { return isGiven(op) || isa<ConstantOp>(op); }

/// What a region carries is its state.
bool readsState(Operation *op) {
  return llvm::any_of(op->getOperands(), [](Value operand) {
    auto argument = rootOf(operand).getDefiningOp<ArgumentOp>();
    return argument ? isCarried(argument) : isa<ReadOp>(rootOf(operand).getDefiningOp());
  });
}

class Scheduler {
public:
  explicit Scheduler(Block &code) {
    for (Operation &op : code)
      if (isa<WriteOp, YieldOp>(op))
        for (Value value : op.getOperands())
          stateProducers.insert(rootOf(value).getDefiningOp());
  }

  /// Each op gets a slot: its own position, or for one that is hoisted, the latest slot of those
  /// that it must follow. Sorting by slot keeps the order within one, and so all dependencies.
  Order hoist(Order order) const {
    DenseMap<Value, Operation *> lastUser;
    for (Operation *op : order)
      if (!isAlias(op))
        for (Value temporary : temporariesOf(op))
          lastUser[temporary] = op;

    DenseMap<Operation *, size_t> slots;
    DenseMap<Value, size_t> lastTouched;
    for (auto [position, op] : llvm::enumerate(order)) {
      size_t earliest = 0;
      for (Value operand : op->getOperands())
        earliest = std::max(earliest, slots.lookup(operand.getDefiningOp()));
      if (isAlias(op) || isSource(op)) {
        slots[op] = earliest;
        continue;
      }
      SmallVector<Value> temporaries = temporariesOf(op), freed;
      for (Value temporary : temporaries) {
        if (lastUser.lookup(temporary) == op) {
          freed.push_back(temporary);
          earliest = std::max(earliest, lastTouched.lookup(temporary));
        }
      }
      bool shrinks = isMovable(op) && totalBytes(freed) > totalBytes(op->getResults());
      slots[op] = shrinks ? earliest : position;
      for (Value temporary : temporaries)
        lastTouched[temporary] = std::max(lastTouched.lookup(temporary), slots[op]);
    }
    llvm::stable_sort(order, [&](Operation *a, Operation *b) { return slots[a] < slots[b]; });
    return order;
  }

  Order sink(const Order &order) {
    Order stateReaders;
    for (Operation *op : order) {
      if (isLazy(op)) {
        if (readsState(op) && !isAlias(op))
          stateReaders.push_back(op);
        continue;
      }
      // State can be updated in place only once nothing else needs its old value.
      if (stateProducers.contains(op))
        for (Operation *reader : std::exchange(stateReaders, {}))
          place(reader);
      place(op);
    }
    for (Operation *unused : order)
      place(unused);
    return placed.takeVector();
  }

private:
  /// The update stays as fusion arranged it.
  bool isMovable(Operation *op) const {
    return op->getNumResults() > 0 && !isSource(op) && !isa<LoopOp>(op) &&
           !stateProducers.contains(op) && phaseOf(op) != Phase::Update;
  }

  bool isLazy(Operation *op) const {
    return isAlias(op) ||
           (isMovable(op) && totalBytes(temporariesOf(op)) <= totalBytes(op->getResults()));
  }

  /// Places `wanted` after those of its ancestors that were put off.
  void place(Operation *wanted) {
    SmallVector<std::pair<Operation *, unsigned>> stack = {{wanted, 0}};
    while (!stack.empty()) {
      auto [op, next] = stack.back();
      if (placed.contains(op) || next == op->getNumOperands()) {
        placed.insert(op);
        stack.pop_back();
      } else {
        ++stack.back().second;
        stack.emplace_back(op->getOperand(next).getDefiningOp(), 0);
      }
    }
  }

  DenseSet<Operation *> stateProducers;
  llvm::SetVector<Operation *, Order> placed;
};

struct Schedule : impl::ScheduleBase<Schedule> {
  void runOnOperation() override {
    for (Block *code : blocksOf(getOperation())) {
      Order order = llvm::to_vector_of<Operation *>(llvm::make_pointer_range(*code));
      std::ranges::stable_partition(order, [](Operation *op) { return !isHandOver(op); });
      Scheduler scheduler(*code);
      for (Operation *op : scheduler.sink(scheduler.hoist(order)))
        op->moveBefore(code, code->end());
    }
  }
};

} // namespace
} // namespace dtc
