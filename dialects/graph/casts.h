// Recognises casts between f32 and the 16-bit floats.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// A front end puts this unit attribute on ops that mixed precision must leave in f32.
inline constexpr llvm::StringLiteral kKeepsF32 = "graph.keeps_f32";

inline bool isF32(mlir::Value tensor) { return typeOf(tensor).getElementType().isF32(); }

inline bool isHalf(mlir::Value tensor) {
  return mlir::isa<mlir::Float16Type, mlir::BFloat16Type>(typeOf(tensor).getElementType());
}

inline bool isCast(mlir::Operation *op) {
  auto map = mlir::dyn_cast_if_present<MapOp>(op);
  return map && map.getFunction() == Function::Cast;
}

/// From 16 bits to f32. Fusion repeats such a cast in each reader, so its result takes no memory.
inline bool isWidening(mlir::Operation *op) {
  return isCast(op) && isHalf(op->getOperand(0)) && isF32(op->getResult(0));
}

inline bool isNarrowing(mlir::Operation *op) {
  return isCast(op) && isF32(op->getOperand(0)) && isHalf(op->getResult(0));
}

} // namespace dtc::graph
