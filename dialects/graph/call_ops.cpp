// The verifiers of functions and calls.
#include "dialects/graph/calls.h"

using namespace mlir;

namespace dtc::graph {

LogicalResult FuncOp::verifyRegions() {
  if (getBody()->getNumArguments() > 0 || !llvm::hasSingleElement(getOps<EnterOp>()))
    return emitOpError("takes its inputs through one graph.enter");
  Operation *entry = *getOps<EnterOp>().begin();
  for (SuspendOp exit : getOps<SuspendOp>()) {
    if (exit.getHandle() != entry->getResult(0) || !exit.getHandle().hasOneUse())
      return exit.emitOpError("must be the one user of the handle of the stage that it ends");
    entry = exit;
  }
  if (isa<EnterOp>(entry) || entry->getNumResults() > 1 || !entry->use_empty())
    return emitOpError("needs a last graph.suspend, which takes no inputs");

  DenseSet<Attribute> states(getStates().begin(), getStates().end());
  for (Operation &op : *getBody()) {
    if (isa<InputOp, OutputOp, StatusOp, CheckOp>(op))
      return op.emitOpError("cannot stand in a function");
    auto read = dyn_cast<ReadOp>(op);
    auto write = dyn_cast<WriteOp>(op);
    if ((read && !states.contains(read.getStateAttr())) ||
        (write && !states.contains(write.getStateAttr())))
      return op.emitOpError("names a state that its function does not list");
  }

  for (OpOperand &use : getHandle().getUses()) {
    OpOperand *next = &use;
    entry = *getOps<EnterOp>().begin();
    for (SuspendOp exit : getOps<SuspendOp>()) {
      auto call =
          next && next->getOperandNumber() == 0 ? dyn_cast<CallOp>(next->getOwner()) : nullptr;
      if (!call)
        return use.getOwner()->emitOpError("must run each stage of its function once");
      if (call.getOperandTypes() != entry->getResultTypes() ||
          call.getResultTypes() != exit.getOperandTypes())
        return call.emitOpError("does not have the types of the stage that it runs");
      if (entry = exit; exit->use_empty() && !call.getNext().use_empty())
        return call.emitOpError("runs the last stage, so its handle can have no user");
      next = call.getNext().hasOneUse() ? &*call.getNext().use_begin() : nullptr;
    }
  }
  return success();
}

LogicalResult FuncOp::verifySymbolUses(SymbolTableCollection &symbols) {
  for (auto name : getStates().getAsRange<FlatSymbolRefAttr>())
    if (!symbols.lookupNearestSymbolFrom<StateOp>(*this, name))
      return emitOpError() << "names no state: " << name;
  return success();
}

LogicalResult CallOp::verify() {
  Operation *source = getHandle().getDefiningOp();
  if (!isa<FuncOp, CallOp>(source) || getHandle() != source->getResult(0))
    return emitOpError("needs the handle of a function or of a call");
  auto function = dyn_cast<FuncOp>(source);
  if (function ? !getStates() || getStates()->size() != function.getStates().size()
               : getStates().has_value())
    return emitOpError("must bind each of the function's states, in the first stage only");
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto function = getHandle().getDefiningOp<FuncOp>();
  if (!function)
    return success();
  SymbolTable &states = symbols.getSymbolTable((*this)->getParentOfType<ModuleOp>());
  auto lookUp = [&](Attribute name) {
    return states.lookup<StateOp>(cast<FlatSymbolRefAttr>(name).getAttr());
  };
  for (auto [name, actualName] : llvm::zip_equal(function.getStates(), *getStates())) {
    StateOp named = lookUp(name), actual = lookUp(actualName);
    if (!named || !actual || named.getType() != actual.getType() ||
        named.getRole() != actual.getRole())
      return emitOpError() << "binds " << actualName << ", which is no state like " << name;
  }
  return success();
}

} // namespace dtc::graph
