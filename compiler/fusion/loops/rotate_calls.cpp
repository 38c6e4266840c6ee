// Where one block ends and the next begins, flat code would have one kernel: a residual sum, say,
// and the norm after it. A call parts the two, and the tensor between them is read once more. So
// this pass rotates the chain of calls, as compilers rotate loops. The first kernel of a stage
// moves to the end of the call before:
//
//   call 1:  n = norm(x) ... y = x + t          caller:  n = norm(x)
//   call 2:  n = norm(y) ... z = y + t    =>    call 1:  ... y = x + t, n = norm(y)
//   call 3:  n = norm(z) ... z + t              call 2:  ... z = y + t, n = norm(z)
//                                               caller:  ... z + t
//
// The last call has no successor to work for, and is inlined. Passing more values costs nothing,
// since all calls are inlined once their kernels are made.
#include "compiler/analysis/aliases.h"
#include "compiler/fusion/loops/grouping.h"
#include "compiler/fusion/passes.h"
#include "compiler/structure/specialize.h"
#include "dialects/dist/dist.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ROTATECALLS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Replaces `op` with one that has more results, and returns those.
template <typename Op>
ResultRange appendResults(Op &op, TypeRange types) {
  Operation *old = op;
  Operation *grown = OpBuilder(old).insert(Operation::create(
      old->getLoc(), old->getName(),
      llvm::to_vector(llvm::concat<Type>(old->getResultTypes(), types)), old->getOperands(),
      old->getDiscardableAttrDictionary(), old->getPropertiesStorage(),
      /*successors=*/{}, /*numRegions=*/0));
  old->replaceAllUsesWith(grown->getResults().drop_back(types.size()));
  old->erase();
  if constexpr (std::is_pointer_v<Op>)
    op = grown;
  else
    op = cast<Op>(grown);
  return grown->getResults().take_back(types.size());
}

void appendOperands(Operation *op, ValueRange values) {
  op->insertOperands(op->getNumOperands(), values);
}

/// Whether the value is a state or a number, perhaps viewed or gathered from other ranks.
bool isAtHand(Value value) {
  Operation *op = value.getDefiningOp();
  return isPreset(op) ||
         (isa<View, dist::CollectiveOp>(op) && llvm::all_of(op->getOperands(), isAtHand));
}

/// Copies such a value of a function to the caller, for the block of `binding`.
Value copyToCaller(Value value, OpBuilder &b, Binding &binding) {
  Operation *op = value.getDefiningOp();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, copyToCaller(operand, b, binding));
  binding.apply(b.clone(*op, operands));
  return operands.lookup(value);
}

/// The largest tensor that each call of a stage takes from the call before it.
struct Link {
  unsigned operand, result;
};

/// `calls` are in the order in which they run.
std::optional<Link> findLink(ArrayRef<graph::CallOp> calls) {
  std::optional<Link> best;
  int64_t mostBytes = 0;
  for (OpOperand &operand : calls[1]->getOpOperands().drop_front()) {
    const Link link{operand.getOperandNumber(), cast<OpResult>(operand.get()).getResultNumber()};
    auto holds = [&](size_t k) {
      auto value = cast<OpResult>(calls[k]->getOperand(link.operand));
      return value.getOwner() == calls[k - 1] && value.getResultNumber() == link.result;
    };
    if (bytesOf(operand.get()) > mostBytes &&
        llvm::all_of(llvm::seq<size_t>(1, calls.size()), holds)) {
      best = link;
      mostBytes = bytesOf(operand.get());
    }
  }
  return best;
}

/// The kernels of a stage that read the linked tensor, and need nothing else of that stage.
struct Prologue {
  /// In order. They include the ops that those kernels repeat.
  SmallVector<Operation *> ops;
  SmallVector<Value> results;
  /// What they read besides the linked tensor.
  llvm::SetVector<Value> leaves;
};

class Rotator {
public:
  Rotator(FuncOp function, size_t stage) : function(function), number(stage) { findCalls(); }

  void run(const Target &target) {
    // The last call is inlined, and one call alone is not worth a function.
    constexpr size_t kLeastCalls = 3;
    std::optional<Link> found = calls.size() < kLeastCalls ? std::nullopt : findLink(calls);
    if (!found)
      return;
    link = *found;
    findPrologue(findGroups(*function.getBody(), target));
    if (prologue.ops.empty())
      return;
    const std::vector<SmallVector<Value>> leaves = leavesInCaller();
    takeResultsAsInputs();
    graph::CallOp first = calls.front();
    appendOperands(first, copyPrologue(first, first->getOperand(link.operand), leaves.front(),
                                       Binding(firstCallOf(first))));
    IRMapping unused;
    FuncOp last = specialize(firstCallOf(calls.back()), unused);
    workForSuccessors(leaves);
    inlineCalls(last);
    eraseUnusedOps(*function.getBody());
  }

private:
  void findCalls() {
    const Stage stage = stagesOf(function)[number];
    entry = stage.entry;
    calls = stage.calls;
    llvm::sort(calls, [](graph::CallOp a, graph::CallOp b) { return a->isBeforeInBlock(b); });
  }

  /// Whether the call before can be given this value of the body.
  bool isKnownEarly(Value value) const {
    Operation *op = value.getDefiningOp();
    if (op != entry)
      return isAtHand(value) || (number > 0 && op->isBeforeInBlock(entry));
    return llvm::all_of(llvm::seq<size_t>(1, calls.size()), [&](size_t k) {
      Value operand = calls[k]->getOperand(cast<OpResult>(value).getResultNumber());
      return operand.getDefiningOp()->isBeforeInBlock(calls[k - 1]);
    });
  }

  void findPrologue(const Grouping &grouping) {
    const Value linked = entry->getResult(link.operand);
    llvm::SetVector<Operation *> all;
    for (const Group &group : grouping.groups) {
      llvm::SetVector<Operation *> ops;
      llvm::SetVector<Value> leaves;
      ops.insert_range(group.members);
      for (size_t i = 0; i < ops.size(); ++i) {
        for (Value operand : ops[i]->getOperands()) {
          if (grouping.inlined.contains(operand))
            ops.insert(operand.getDefiningOp());
          else if (!group.computes(operand))
            leaves.insert(operand);
        }
      }
      if (!leaves.remove(linked) ||
          !llvm::all_of(leaves, [&](Value leaf) { return isKnownEarly(leaf); }))
        continue;
      all.insert_range(ops);
      prologue.leaves.insert_range(leaves);
      llvm::append_range(prologue.results, group.outputs);
    }
    prologue.ops = llvm::to_vector(all);
    llvm::sort(prologue.ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  }

  /// For each call, the caller's value for each leaf. The stage before hands out those that it has.
  std::vector<SmallVector<Value>> leavesInCaller() {
    std::vector<SmallVector<Value>> all;
    auto isSaved = [&](Value leaf) {
      Operation *op = leaf.getDefiningOp();
      return number > 0 && !isPreset(op) && op->isBeforeInBlock(entry);
    };
    const auto saved = llvm::filter_to_vector(prologue.leaves, isSaved);
    if (!saved.empty())
      appendOperands(entry, saved);
    for (auto [k, call] : llvm::enumerate(calls)) {
      auto before = call.getHandle().getDefiningOp<graph::CallOp>();
      const ValueRange handed =
          saved.empty() ? ValueRange()
                        : ValueRange(appendResults(before, ValueRange(saved).getTypes()));
      Binding binding(firstCallOf(call));
      SmallVector<Value> &values = all.emplace_back();
      for (Value leaf : prologue.leaves) {
        if (isSaved(leaf)) {
          values.push_back(handed[llvm::find(saved, leaf) - saved.begin()]);
        } else if (leaf.getDefiningOp() == entry) {
          values.push_back(call->getOperand(cast<OpResult>(leaf).getResultNumber()));
        } else {
          OpBuilder b(calls[k > 0 ? k - 1 : 0]);
          values.push_back(copyToCaller(leaf, b, binding));
        }
      }
    }
    return all;
  }

  /// An unused copy of the prologue stays in the body, for `copyPrologue`.
  void takeResultsAsInputs() {
    growEntry(ValueRange(prologue.results).getTypes());
    const ResultRange inputs = entry->getResults().take_back(prologue.results.size());

    IRMapping copies;
    OpBuilder b(prologue.ops.back()->getNextNode());
    for (Operation *&op : prologue.ops)
      op = b.clone(*op, copies);
    for (auto [result, input] : llvm::zip_equal(prologue.results, inputs)) {
      result.replaceAllUsesWith(input);
      result = copies.lookup(result);
    }
  }

  /// Adds inputs to the stage. That replaces its entry, whose old results may be leaves.
  void growEntry(TypeRange types) {
    auto numbers = llvm::map_to_vector(prologue.leaves, [&](Value leaf) {
      return leaf.getDefiningOp() == entry ? cast<OpResult>(leaf).getResultNumber() : 0;
    });
    const auto old = prologue.leaves.takeVector();
    appendResults(entry, types);
    for (auto [leaf, result] : llvm::zip_equal(old, numbers))
      prologue.leaves.insert(result > 0 ? entry->getResult(result) : leaf);
  }

  SmallVector<Value> copyPrologue(Operation *before, Value linked, ValueRange leaves,
                                  std::optional<Binding> binding = std::nullopt) const {
    IRMapping values;
    values.map(entry->getResult(link.operand), linked);
    values.map(prologue.leaves, leaves);
    for (Operation *op : prologue.ops)
      if (Operation *copy = OpBuilder(before).clone(*op, values); binding)
        binding->apply(copy);
    return llvm::map_to_vector(prologue.results,
                               [&](Value result) { return values.lookup(result); });
  }

  void workForSuccessors(ArrayRef<SmallVector<Value>> leaves) {
    const size_t count = prologue.leaves.size();
    const size_t firstNewInput = entry->getNumResults() - prologue.results.size();
    growEntry(ValueRange(leaves.front()).getTypes());
    SuspendOp exit = exitOf(calls.front());
    appendOperands(exit, copyPrologue(exit, exit->getOperand(link.result),
                                      entry->getResults().take_back(count)));
    for (size_t k = 0; k + 1 < calls.size(); ++k)
      appendOperands(calls[k], leaves[k + 1]);
    for (size_t k = 0; k + 1 < calls.size(); ++k) {
      const ResultRange results = appendResults(calls[k], ValueRange(prologue.results).getTypes());
      calls[k + 1]->insertOperands(firstNewInput, results);
    }
  }

  FuncOp function;
  size_t number;
  Operation *entry = nullptr;
  /// In the order in which they run.
  SmallVector<graph::CallOp> calls;
  Link link = {};
  Prologue prologue;
};

struct RotateCalls : impl::RotateCallsBase<RotateCalls> {
  void runOnOperation() override {
    const Target target = Target::of(getOperation());
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      for (FuncOp function : llvm::to_vector(program.getOps<FuncOp>())) {
        eraseUnusedOps(*function.getBody());
        for (size_t stage : llvm::seq(stagesOf(function).size()))
          Rotator(function, stage).run(target);
      }
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
