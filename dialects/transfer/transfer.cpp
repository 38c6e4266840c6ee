#include "dialects/transfer/transfer.h"

using namespace mlir;

#include "dialects/transfer/transfer_dialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/transfer/transfer_ops.cpp.inc"

namespace dtc::transfer {
namespace {

/// The kernel's buffers that are the op's operands, and then those that are its outputs.
SmallVector<unsigned> buffersInArena(StreamOp op) {
  SmallVector<unsigned> buffers;
  for (auto [index, place] : llvm::enumerate(op.getPlaces()))
    if (place == StreamOp::kInArena)
      buffers.push_back(index);
  return buffers;
}

} // namespace

void TransferDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/transfer/transfer_ops.cpp.inc"
      >();
}

kernel::LoopsOp StreamOp::getDefinition(SymbolTableCollection &symbols) {
  return symbols.lookupNearestSymbolFrom<kernel::LoopsOp>(*this, getKernelAttr());
}

LogicalResult StreamOp::verifySymbolUses(SymbolTableCollection &symbols) {
  kernel::LoopsOp loops = getDefinition(symbols);
  if (!loops || !loops.isFlat())
    return emitOpError() << "names no kernel of any size: " << getKernelAttr();
  if (getPlaces().size() != loops.getBody()->getNumArguments() ||
      buffersInArena(*this).size() != getArguments().size() + getOutputs().size())
    return emitOpError("needs a place or a tensor for each buffer of its kernel");
  if (getPiece() <= 0)
    return emitOpError("needs a piece that is not empty");
  return success();
}

bool StreamOp::mayOverwrite(unsigned result, unsigned operand, SymbolTableCollection &symbols) {
  if (result >= getOutputs().size() ||
      graph::bytesOf(getOutputs()[result]) != graph::bytesOf(getArguments()[operand]))
    return false;
  kernel::LoopsOp loops = getDefinition(symbols);
  SmallVector<unsigned> buffers = buffersInArena(*this);
  return loops.mayOverwrite(buffers[getArguments().size() + result] - loops.getInputs(),
                            buffers[operand]);
}

} // namespace dtc::transfer
