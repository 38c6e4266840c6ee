#include "compiler/structure/specialize.h"

#include "compiler/analysis/liveness.h"

using namespace mlir;

namespace dtc {

using namespace graph;

Binding::Binding(graph::CallOp call) {
  FuncOp function = functionOf(call);
  if (ScopeAttr own = scopeOf(function), block = scopeOf(call); own && block) {
    scopes[own] = block;
    from = own.getPath();
    to = block.getPath();
  }
  for (auto [named, actual] : llvm::zip_equal(function.getStates(), *call.getStates()))
    states[named] = cast<FlatSymbolRefAttr>(actual);
}

ScopeAttr Binding::scopeFor(ScopeAttr scope) {
  if (!scope)
    return nullptr;
  if (ScopeAttr known = scopes.lookup(scope))
    return known;
  ScopeAttr parent = scopeFor(scope.getParent()), result = scope;
  if (parent != scope.getParent()) {
    // A module that the block shares with others has a path outside it.
    StringRef rest = scope.getPath();
    const bool isInside = rest.consume_front(from) && rest.starts_with(".");
    result =
        ScopeAttr::get(scope.getContext(), isInside ? (to + rest).str() : scope.getPath().str(),
                       scope.getClassName(), scope.getCall(), parent);
  }
  return scopes[scope] = result;
}

void Binding::apply(Operation *root) {
  root->walk([&](Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op))
      read.setStateAttr(states.at(read.getStateAttr()));
    if (auto write = dyn_cast<WriteOp>(op))
      write.setStateAttr(states.at(write.getStateAttr()));
    const Origin origin = originOf(op);
    if (ScopeAttr scope = scopeFor(origin.scope()); scope != origin.scope())
      setOrigin(op, origin.withScope(scope));
  });
}

FuncOp specialize(ArrayRef<graph::CallOp> calls, IRMapping &mapping) {
  graph::CallOp first = calls.front();
  FuncOp function = functionOf(first);
  auto copy = cast<FuncOp>(OpBuilder(function).clone(*function, mapping));
  Binding(first).apply(copy);
  copy.setStatesAttr(first.getStatesAttr());
  for (graph::CallOp call : calls)
    call.getHandleMutable().set(copy);
  return copy;
}

namespace {

/// Copies a function's ops to its calls, stage by stage.
class Inliner {
public:
  Inliner(FuncOp function, ArrayRef<graph::CallOp> firstCalls) : function(function) {
    for (graph::CallOp call : firstCalls)
      blocks.push_back({Binding(call), {}});
  }

  void run(const Stage &stage) {
    SmallVector<size_t> order = llvm::to_vector(llvm::seq(blocks.size()));
    llvm::sort(order,
               [&](size_t a, size_t b) { return stage.calls[a]->isBeforeInBlock(stage.calls[b]); });
    const SmallVector<Operation *> ops = opsOf(stage);
    for (size_t index : order) {
      graph::CallOp call = stage.calls[index];
      auto &[binding, values] = blocks[index];
      values.map(stage.entry->getResults().drop_front(), call.getInputs());
      for (Operation *op : ops)
        copy(op, call, binding, values);
      for (auto [result, output] :
           llvm::zip_equal(call.getOutputs(), SuspendOp(stage.exit).getOutputs()))
        result.replaceAllUsesWith(values.lookup(output));
    }
  }

private:
  void copy(Operation *op, graph::CallOp call, Binding &binding, IRMapping &values) {
    Operation *&earliest = earliestCopies[op];
    auto isSame = [&](Value operand, Value known) { return values.lookup(operand) == known; };
    if (earliest && !isa<ReadOp>(op) && wouldOpBeTriviallyDead(op) &&
        llvm::equal(op->getOperands(), earliest->getOperands(), isSame))
      return values.map(op->getResults(), earliest->getResults());
    // What is there from the start stands at the start, as it does in a program without calls.
    Operation *copy = OpBuilder(isPreset(op) ? function.getOperation() : call).clone(*op, values);
    binding.apply(copy);
    if (!earliest)
      earliest = copy;
  }

  FuncOp function;
  std::vector<std::pair<Binding, IRMapping>> blocks;
  DenseMap<Operation *, Operation *> earliestCopies;
};

} // namespace

void inlineCalls(FuncOp function) {
  const SmallVector<Stage, 4> stages = stagesOf(function);
  Inliner inliner(function, stages.front().calls);
  for (const Stage &stage : stages)
    inliner.run(stage);
  for (const Stage &stage : llvm::reverse(stages))
    for (graph::CallOp call : stage.calls)
      call.erase();
  function.erase();
}

} // namespace dtc
