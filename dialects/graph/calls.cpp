#include "dialects/graph/calls.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// The one op that takes the handle that `op` gives, if any.
template <typename Op>
Op successorOf(Operation *op) {
  Value handle = op->getResult(0);
  return handle.use_empty() ? nullptr : cast<Op>(*handle.user_begin());
}

/// The calls of the stage that `border` begins, in no order.
SmallVector<CallOp> callsEntering(Operation *border) {
  if (isa<EnterOp>(border))
    return llvm::map_to_vector(border->getParentOp()->getUsers(), llvm::CastTo<CallOp>);
  SmallVector<CallOp> calls;
  for (CallOp before : callsEntering(border->getOperand(0).getDefiningOp()))
    if (auto call = successorOf<CallOp>(before))
      calls.push_back(call);
  return calls;
}

SmallVector<CallOp> inProgramOrder(SmallVector<CallOp> calls) {
  llvm::sort(calls, [](CallOp a, CallOp b) { return a->isBeforeInBlock(b); });
  return calls;
}

} // namespace

SmallVector<Stage, 4> stagesOf(FuncOp function) {
  SmallVector<Stage, 4> stages;
  Operation *entry = *function.getOps<EnterOp>().begin();
  SmallVector<CallOp> calls = inProgramOrder(callsEntering(entry));
  while (auto exit = successorOf<SuspendOp>(entry)) {
    if (!stages.empty())
      for (CallOp &call : calls)
        call = successorOf<CallOp>(call);
    stages.push_back({entry, exit, calls});
    entry = exit;
  }
  return stages;
}

SmallVector<Operation *> opsOf(const Stage &stage) {
  Block &body = *stage.entry->getBlock();
  SuspendOp exit = stage.exit;
  auto first = isa<EnterOp>(stage.entry) ? body.begin() : stage.entry->getIterator();
  auto end = exit.getNext().use_empty() ? body.end() : exit->getIterator();
  return llvm::filter_to_vector(llvm::make_pointer_range(llvm::make_range(first, end)),
                                std::not_fn(isBorder));
}

void dropUnusedInputs(FuncOp function) {
  for (const Stage &stage : stagesOf(function)) {
    llvm::BitVector isUnused(stage.entry->getNumResults());
    for (OpResult input : stage.entry->getResults())
      isUnused[input.getResultNumber()] = input.use_empty();
    for (CallOp call : stage.calls)
      call->eraseOperands(isUnused);
    IRRewriter(function).eraseOpResults(stage.entry, isUnused);
  }
}

CallOp firstCallOf(CallOp call) {
  while (auto before = call.getHandle().getDefiningOp<CallOp>())
    call = before;
  return call;
}

FuncOp functionOf(CallOp call) { return firstCallOf(call).getHandle().getDefiningOp<FuncOp>(); }

Operation *entryOf(CallOp call) {
  if (auto before = call.getHandle().getDefiningOp<CallOp>())
    return exitOf(before);
  return *functionOf(call).getOps<EnterOp>().begin();
}

SuspendOp exitOf(CallOp call) { return successorOf<SuspendOp>(entryOf(call)); }

bool isBorder(Operation *op) { return isa<FuncOp, CallOp, EnterOp, SuspendOp>(op); }

SmallVector<Block *> flatBlocksOf(ProgramOp program) {
  SmallVector<Block *> blocks = {program.getBody()};
  for (FuncOp function : program.getOps<FuncOp>())
    blocks.push_back(function.getBody());
  return blocks;
}

SmallVector<Operation *> opsInOrder(ProgramOp program) {
  SmallVector<Operation *> ops;
  DenseSet<Operation *> spliced;
  for (Operation &op : *program.getBody()) {
    if (!isBorder(&op))
      ops.push_back(&op);
    if (auto call = dyn_cast<CallOp>(op); call && spliced.insert(exitOf(call)).second)
      llvm::append_range(ops, opsOf({entryOf(call), exitOf(call), {}}));
  }
  return ops;
}

SmallVector<Value, 2> sourcesOf(Value value) {
  if (!isBorder(value.getDefiningOp()))
    return {value};
  SmallVector<Value, 2> sources;
  llvm::SmallSetVector<Value, 4> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    auto result = cast<OpResult>(reached[i]);
    const unsigned number = result.getResultNumber();
    if (!isBorder(result.getOwner()) || number == 0)
      sources.push_back(result);
    else if (auto call = dyn_cast<CallOp>(result.getOwner()))
      reached.insert(exitOf(call)->getOperand(number));
    else
      for (CallOp caller : inProgramOrder(callsEntering(result.getOwner())))
        reached.insert(caller->getOperand(number));
  }
  return sources;
}

SmallVector<OpOperand *> usesOf(Value value) {
  SmallVector<OpOperand *> uses;
  llvm::SmallSetVector<Value, 4> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (OpOperand &use : Value(reached[i]).getUses()) {
      const unsigned number = use.getOperandNumber();
      if (!isBorder(use.getOwner()))
        uses.push_back(&use);
      else if (auto call = dyn_cast<CallOp>(use.getOwner()))
        reached.insert(entryOf(call)->getResult(number));
      else
        for (CallOp caller :
             inProgramOrder(callsEntering(use.getOwner()->getOperand(0).getDefiningOp())))
          reached.insert(caller->getResult(number));
    }
  }
  return uses;
}

DenseMap<StringAttr, StringAttr> representativesOfStates(ModuleOp module) {
  llvm::EquivalenceClasses<StringAttr> classes;
  SmallVector<StringAttr> bound;
  for (ProgramOp program : module.getOps<ProgramOp>()) {
    for (CallOp call : program.getOps<CallOp>()) {
      if (!call.getStates())
        continue;
      for (auto [named, actual] :
           llvm::zip_equal(functionOf(call).getStates(), *call.getStates())) {
        bound.push_back(cast<FlatSymbolRefAttr>(actual).getAttr());
        classes.unionSets(cast<FlatSymbolRefAttr>(named).getAttr(), bound.back());
      }
    }
  }
  DenseMap<StringAttr, StringAttr> representatives;
  for (StringAttr state : bound)
    representatives[state] = classes.getLeaderValue(state);
  return representatives;
}

} // namespace dtc::graph
