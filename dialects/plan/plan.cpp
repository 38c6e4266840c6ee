#include "dialects/plan/plan.h"

using namespace mlir;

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

LogicalResult BufferOp::verify() {
  if (getOffset() % PlanDialect::kAlignment != 0)
    return emitOpError() << "needs an offset that is a multiple of " << PlanDialect::kAlignment;
  auto module = (*this)->getParentOfType<ModuleOp>();
  auto arena = module->getAttrOfType<IntegerAttr>(PlanDialect::kArenaBytes);
  if (!arena)
    return emitOpError() << "needs a module with " << PlanDialect::kArenaBytes;
  if (getBytes() > arena.getInt() - getOffset())
    return emitOpError() << "ends past the arena's " << arena.getInt() << " bytes";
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

} // namespace dtc::plan
