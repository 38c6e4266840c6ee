// Which values of a fused program share their memory.
#pragma once

#include "compiler/analysis/op_cost.h"
#include "dialects/graph/graph.h"

namespace dtc {

/// Whether the op's result is its operand's memory under another name.
inline bool isAlias(mlir::Operation *op) {
  return mlir::isa<graph::ReshapeOp, graph::BarrierOp>(op);
}

/// The first name of the memory that `value` is.
inline mlir::Value rootOf(mlir::Value value) {
  while (isAlias(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `value` takes memory of its own: state, literals and a region's inputs are there anyway.
inline bool isTemporary(mlir::Value value) {
  return !mlir::isa<graph::ReadOp, graph::ConstantOp, graph::ArgumentOp>(
      rootOf(value).getDefiningOp());
}

/// Whether the op's value, a literal included, is in memory before its block runs.
inline bool isPreset(mlir::Operation *op) {
  return isGiven(op) || mlir::isa<graph::ConstantOp>(op);
}

/// Moves those ops to the start of their block.
inline void hoistPresets(mlir::Block &code) {
  const auto presets = llvm::filter_to_vector(llvm::make_pointer_range(code), isPreset);
  for (mlir::Operation *op : llvm::reverse(presets))
    op->moveBefore(&code, code.begin());
}

/// Whether the op hands its operands over when its block ends, wherever it stands.
inline bool isHandOver(mlir::Operation *op) {
  return mlir::isa<graph::WriteOp, graph::OutputOp, graph::StatusOp, graph::YieldOp>(op);
}

template <typename Values>
int64_t totalBytes(const Values &values) {
  int64_t bytes = 0;
  for (mlir::Value value : values)
    bytes += graph::bytesOf(value);
  return bytes;
}

} // namespace dtc
