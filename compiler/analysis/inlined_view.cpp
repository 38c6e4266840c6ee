#include "compiler/analysis/inlined_view.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace dtc {

using namespace graph;

InlinedView::InlinedView(ProgramOp program) : order(opsInOrder(program)) {
  for (FuncOp function : program.getOps<FuncOp>()) {
    for (const auto &stage : stagesOf(function)) {
      calls[function] = std::ssize(stage.calls);
      callers[stage.exit] = stage.calls;
    }
  }
}

SmallVector<Value, 2> InlinedView::sourcesOf(Value value) const {
  if (!isBorder(value.getDefiningOp()))
    return {value};
  auto [known, isNew] = knownSources.try_emplace(value);
  if (isNew) {
    known->second = graph::sourcesOf(value);
    llvm::stable_sort(known->second, [&](Value a, Value b) {
      auto distance = [&](Value source) {
        if (!isInFunction(source.getDefiningOp()))
          return 2;
        return source.getParentBlock() == value.getParentBlock() ? 0 : 1;
      };
      return distance(a) < distance(b);
    });
  }
  return known->second;
}

SmallVector<OpOperand *, 4> InlinedView::usesOf(Value value) const {
  if (llvm::none_of(value.getUsers(), isBorder))
    return llvm::to_vector<4>(llvm::make_pointer_range(value.getUses()));
  auto [known, isNew] = knownUses.try_emplace(value);
  if (isNew)
    llvm::append_range(known->second, graph::usesOf(value));
  return known->second;
}

SmallVector<OpOperand *, 4> InlinedView::usesThrough(OpOperand &use) const {
  const unsigned number = use.getOperandNumber();
  if (auto call = dyn_cast<CallOp>(use.getOwner()))
    return usesOf(entryOf(call)->getResult(number));
  if (!isa<SuspendOp>(use.getOwner()))
    return {&use};
  llvm::SmallSetVector<OpOperand *, 4> uses;
  for (CallOp call : callers.at(use.getOwner()))
    uses.insert_range(usesOf(call->getResult(number)));
  return uses.takeVector();
}

} // namespace dtc
