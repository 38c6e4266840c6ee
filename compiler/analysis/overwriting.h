#pragma once

#include "dialects/dist/dist.h"
#include "dialects/transfer/transfer.h"

namespace dtc {

/// Whether the op may put `result` where it reads `operand`.
inline bool allowsOverwrite(mlir::OpResult result, mlir::OpOperand &operand,
                            mlir::SymbolTableCollection &symbols) {
  mlir::Operation *op = result.getOwner();
  unsigned output = result.getResultNumber(), input = operand.getOperandNumber();
  if (auto call = mlir::dyn_cast<kernel::CallOp>(op))
    return call.mayOverwrite(output, input, symbols);
  if (auto stream = mlir::dyn_cast<transfer::StreamOp>(op))
    return stream.mayOverwrite(output, input, symbols);
  if (auto control = mlir::dyn_cast<graph::Control>(op))
    return output == input && output < control.getCarried();
  auto collective = mlir::dyn_cast<dist::CollectiveOp>(op);
  return collective && collective.getKind() == dist::CollectiveKind::AllReduce && output == input;
}

} // namespace dtc
