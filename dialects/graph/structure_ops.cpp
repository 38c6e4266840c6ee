// Programs, state, and the ops through which a program meets the runtime.
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {
namespace {

LogicalResult verifyAccess(Operation *op, FlatSymbolRefAttr name, Type type,
                           SymbolTableCollection &symbols) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, name);
  if (!state)
    return op->emitOpError() << "names no state: " << name;
  if (state.getType() != type)
    return op->emitOpError() << "uses " << type << ", but " << name << " is " << state.getType();
  return success();
}

} // namespace

LogicalResult StateOp::verify() {
  if (getTrainable() && getRole() != Role::Parameter)
    return emitOpError("is trainable, but not a parameter");
  return success();
}

void ProgramOp::build(OpBuilder &b, OperationState &state, StringRef name, int64_t batchSize) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.name = b.getStringAttr(name);
  properties.batch_size = b.getIntegerAttr(b.getIntegerType(64, /*isSigned=*/true), batchSize);
  state.addRegion()->emplaceBlock();
}

ProgramOp ProgramOp::find(ModuleOp module, StringRef name) {
  for (ProgramOp program : module.getOps<ProgramOp>())
    if (program.getName() == name)
      return program;
  return nullptr;
}

LogicalResult ProgramOp::verify() {
  if (find(getParentOp(), getName()) != *this)
    return emitOpError() << "is a second program named " << getNameAttr();
  if (getBody()->getNumArguments() > 0)
    return emitOpError("takes no arguments");
  DenseSet<Attribute> written;
  for (auto write : getOps<WriteOp>())
    if (!written.insert(write.getStateAttr()).second)
      return write.emitOpError() << "writes " << write.getStateAttr() << " a second time";
  return success();
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyAccess(*this, getStateAttr(), getType(), symbols);
}

LogicalResult WriteOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyAccess(*this, getStateAttr(), getValue().getType(), symbols);
}

LogicalResult GradientOp::verify() {
  if (getSources().getTypes() != getResultTypes())
    return emitOpError("needs one result for each source, of the same type");
  return success();
}

LogicalResult CountOp::verify() {
  if (!areAscendingDims(getDims(), getInput().getType().getRank()))
    return emitOpError("needs ascending dimensions of its operand");
  return success();
}

} // namespace dtc::graph
