// Two greedy rules shorten the live ranges of large buffers. An op that frees more than it
// allocates is hoisted, and one that allocates at least as much as it keeps alive sinks to its
// first user:
//
//     before                            after
//     big  = f(x)                       big = f(x)
//     mask = ones()      sinks          s   = sum(big)
//     y    = matmul(x)                  y   = matmul(x)
//     s    = sum(big)    is hoisted     mask = ones()
//     z    = g(y, s, mask)              z   = g(y, s, mask)
//
// Afterwards, neither `big` nor `mask` is live during the product. All other ops keep their order.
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

SmallVector<Value> temporariesOf(Operation *op) {
  llvm::SetVector<Value, SmallVector<Value>, DenseSet<Value>, 8> roots;
  for (Value operand : op->getOperands())
    if (isTemporary(operand))
      roots.insert(rootOf(operand));
  return roots.takeVector();
}

/// The values that a region carries count as state.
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

  /// Moves up the ops that free more than they allocate. Each op gets a slot, which is its own
  /// position or, if it moves, the latest slot of the ops that it must follow. A stable sort by
  /// slot then keeps all dependencies.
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
      if (isAlias(op) || isPreset(op)) {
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

  /// Moves each lazy op down to just before its first user.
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
  /// The update's ops keep the order that fusion gave them.
  bool isMovable(Operation *op) const {
    return op->getNumResults() > 0 && !isPreset(op) && !isa<LoopOp>(op) &&
           !stateProducers.contains(op) && phaseOf(op) != Phase::Update;
  }

  /// Whether its results take at least as much memory as the temporaries that it keeps alive.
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
