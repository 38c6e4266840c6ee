// Giving some of a function's calls code of their own, for a pass that treats them differently.
#pragma once

#include "dialects/graph/calls.h"

#include "mlir/IR/IRMapping.h"

namespace dtc {

/// Translates what a function's body says of its own block into the terms of the block of a call.
class Binding {
public:
  /// `call` runs a first stage.
  explicit Binding(graph::CallOp call);

  /// `blocks.0.mlp` becomes `blocks.3.mlp`. A scope outside the function's block stays as it is.
  graph::ScopeAttr scopeFor(graph::ScopeAttr scope);
  /// Changes the scope of `op`, and the state that it names, and likewise for the ops inside it.
  void apply(mlir::Operation *op);

private:
  llvm::StringRef from, to;
  llvm::DenseMap<graph::ScopeAttr, graph::ScopeAttr> scopes;
  llvm::DenseMap<mlir::Attribute, mlir::FlatSymbolRefAttr> states;
};

/// The calls of the function's first stage, in groups for which `keyOf` gives the same.
template <typename KeyOf>
std::vector<llvm::SmallVector<graph::CallOp>> groupCalls(graph::FuncOp function, KeyOf keyOf) {
  std::vector<std::invoke_result_t<KeyOf, graph::CallOp>> keys;
  std::vector<llvm::SmallVector<graph::CallOp>> groups;
  const graph::Stage first = graph::stagesOf(function).front();
  for (graph::CallOp call : first.calls) {
    auto key = keyOf(call);
    const size_t index = llvm::find(keys, key) - keys.begin();
    if (index == keys.size()) {
      keys.push_back(std::move(key));
      groups.emplace_back();
    }
    groups[index].push_back(call);
  }
  return groups;
}

/// Makes `calls`, which run the first stage of one function, call a copy that is written for the
/// first of them. `mapping` gets the copy of each op.
graph::FuncOp specialize(llvm::ArrayRef<graph::CallOp> calls, mlir::IRMapping &mapping);

/// Replaces all the calls of `function` with its code, and erases it.
void inlineCalls(graph::FuncOp function);

} // namespace dtc
