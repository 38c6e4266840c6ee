#include "dialects/plan/plan.h"

#include "dialects/graph/program_syntax.h"
#include "formats/plan/ranges.h"

using namespace mlir;
// NOLINTBEGIN(misc-unused-using-decls): the generated parser and printer call them.
using dtc::graph::parseNameAndKind;
using dtc::graph::printNameAndKind;
// NOLINTEND(misc-unused-using-decls)

#include "dialects/plan/plan_dialect.cpp.inc"
#include "dialects/plan/plan_enums.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/plan/plan_ops.cpp.inc"

namespace dtc::plan {

void PlanDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/plan/plan_ops.cpp.inc"
      >();
}

int64_t BufferOp::getBytes() { return graph::specOf(getType()).bytes(); }

/// The size of the slot or the arena that the buffer lies in, if that exists.
static std::optional<int64_t> roomOf(BufferOp buffer) {
  if (buffer.getSlot() == 0) {
    auto module = buffer->getParentOfType<ModuleOp>();
    auto arena = module->getAttrOfType<IntegerAttr>(PlanDialect::kArenaBytes);
    return arena ? std::optional(arena.getInt()) : std::nullopt;
  }
  auto procedure = buffer->getParentOfType<ProcedureOp>();
  if (!procedure || buffer.getSlot() > std::ssize(procedure.getSlots()))
    return std::nullopt;
  return procedure.getSlots()[buffer.getSlot() - 1];
}

LogicalResult BufferOp::verify() {
  if (getOffset() % PlanDialect::kAlignment != 0)
    return emitOpError() << "needs an offset that is a multiple of " << PlanDialect::kAlignment;
  const std::optional<int64_t> room = roomOf(*this);
  if (!room && getSlot() > 0)
    return emitOpError() << "needs a procedure with a slot " << getSlot();
  if (!room)
    return emitOpError() << "needs a module with " << PlanDialect::kArenaBytes;
  if (getBytes() > *room - getOffset())
    return emitOpError() << "ends past the " << (getSlot() > 0 ? "slot" : "arena") << "'s " << *room
                         << " bytes";
  return success();
}

LogicalResult LiteralOp::verify() {
  auto value = dyn_cast<DenseIntOrFPElementsAttr>(getValue());
  MemRefType type = getBuffer().getType();
  if (!value || value.getType() != RankedTensorType::get(type.getShape(), type.getElementType()))
    return emitOpError("needs a dense value of its buffer's type");
  return success();
}

LogicalResult LaunchOp::verify() {
  if (getExtents().empty() || getBuffers().size() % getExtents().size() != 0)
    return emitOpError("needs the same number of buffers for each extent");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!symbols.lookupNearestSymbolFrom(*this, getKernelAttr()))
    return emitOpError() << "names no kernel: " << getKernelAttr();
  return success();
}

int64_t CallOp::getStart(unsigned index) {
  return getBuffers()[index].getDefiningOp<BufferOp>().getOffset() +
         (getOffsets() ? (*getOffsets())[index] : 0);
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<ProcedureOp>(*this, getProcedureAttr());
  if (!callee)
    return emitOpError() << "names no procedure: " << getProcedureAttr();
  auto caller = (*this)->getParentOfType<ProcedureOp>();
  if (caller && !callee->isBeforeInBlock(caller))
    return emitOpError("may call only an earlier procedure");
  const ArrayRef<int64_t> slots = callee.getSlots();
  if (getBuffers().size() != slots.size() || getStrides().size() != slots.size() ||
      (getOffsets() && getOffsets()->size() != slots.size()))
    return emitOpError() << "needs to bind " << slots.size() << " slots";

  auto repeat = (*this)->getParentOfType<RepeatOp>();
  for (auto [index, bytes, stride] : llvm::enumerate(slots, getStrides())) {
    if (stride != 0 && !repeat)
      return emitOpError("has a stride outside a repeat");
    auto buffer = getBuffers()[index].getDefiningOp<BufferOp>();
    if (!buffer || !roomOf(buffer) ||
        !staysInside(getStart(index), bytes, stride, repeat ? repeat.getCount() : 1,
                     *roomOf(buffer)))
      return emitOpError() << "moves slot " << index + 1 << " out of its memory";
  }
  return success();
}

} // namespace dtc::plan
