#include "compiler/structure/specialize.h"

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

void inlineCalls(FuncOp function) {
  const SmallVector<Stage, 4> stages = stagesOf(function);
  const auto ops = llvm::map_to_vector(stages, opsOf);
  for (auto [block, first] : llvm::enumerate(stages.front().calls)) {
    Binding binding(first);
    IRMapping values;
    for (auto [stage, code] : llvm::zip_equal(stages, ops)) {
      graph::CallOp call = stage.calls[block];
      values.map(stage.entry->getResults().drop_front(), call.getInputs());
      for (Operation *op : code)
        binding.apply(OpBuilder(call).clone(*op, values));
      for (auto [result, output] :
           llvm::zip_equal(call.getOutputs(), stage.exit->getOperands().drop_front()))
        result.replaceAllUsesWith(values.lookup(output));
    }
  }
  for (const Stage &stage : llvm::reverse(stages))
    for (graph::CallOp call : stage.calls)
      call.erase();
  function.erase();
}

} // namespace dtc
