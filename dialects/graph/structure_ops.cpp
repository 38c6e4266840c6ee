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

void StateOp::build(OpBuilder &b, OperationState &state, StringRef name, Role role, Type type,
                    bool trainable, ArrayAttr aliases, ArrayAttr pieces) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = b.getStringAttr(name);
  properties.role = RoleAttr::get(b.getContext(), role);
  properties.type = TypeAttr::get(type);
  properties.trainable = trainable ? b.getUnitAttr() : nullptr;
  properties.aliases = aliases;
  properties.pieces = pieces;
}

LogicalResult StateOp::verify() {
  if (getTrainable() && getRole() != Role::Parameter)
    return emitOpError("is trainable, but not a parameter");
  if (getMaster().has_value() != (getRole() == Role::Copy))
    return emitOpError("needs a master if it is a copy, and only then");
  const bool isScalar = cast<ShapedType>(getType()).getRank() == 0;
  if (getPerRow() && (isScalar || (getRole() != Role::Carried && getRole() != Role::Transient)))
    return emitOpError("can be per_row only if it is carried or transient, and has rows");
  if (getRole() == Role::Carried && !getPerRow())
    return emitOpError("is carried, but not per_row");
  if (getMembers() && isScalar)
    return emitOpError("has members, but no dimension for them");
  if (getDistributed() && !getMembers())
    return emitOpError("is distributed, but has no members");
  return success();
}

LogicalResult StateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getMaster())
    return success();
  auto master = symbols.lookupSymbolIn<StateOp>(getParentOp(), getMasterAttr());
  if (!master || master.getRole() != Role::Parameter)
    return emitOpError() << "is a copy of " << getMasterAttr() << ", which is no parameter";
  return success();
}

void ProgramOp::build(OpBuilder &b, OperationState &state, StringRef name, ProgramKind kind,
                      int64_t batchSize) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.name = b.getStringAttr(name);
  properties.kind = ProgramKindAttr::get(b.getContext(), kind);
  properties.batch_size = b.getIntegerAttr(b.getIntegerType(64, /*isSigned=*/true), batchSize);
  state.addRegion()->emplaceBlock();
}

ProgramOp ProgramOp::find(ModuleOp module, StringRef name) {
  for (ProgramOp program : module.getOps<ProgramOp>())
    if (program.getName() == name)
      return program;
  return nullptr;
}

ProgramOp ProgramOp::find(ModuleOp module, ProgramKind kind) {
  SmallVector<ProgramOp> programs = programsOf(module, kind);
  return programs.empty() ? nullptr : programs.front();
}

SmallVector<ProgramOp> programsOf(ModuleOp module, ProgramKind kind) {
  return llvm::filter_to_vector(module.getOps<ProgramOp>(),
                                [&](ProgramOp program) { return program.getKind() == kind; });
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
  if (failed(verifyAccess(*this, getStateAttr(), getType(), symbols)))
    return failure();
  if (symbols.lookupNearestSymbolFrom<StateOp>(*this, getStateAttr()).getPerRow() != getPerRow())
    return emitOpError("must be per_row if its state is, and only then");
  return success();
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
