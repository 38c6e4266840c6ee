// The graph dialect.
#pragma once

#include "dialects/graph/factor.h"
#include "dialects/graph/tensor.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/graph/graph_dialect.h.inc"
#include "dialects/graph/graph_interfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/graph/graph_ops.h.inc"

namespace dtc::graph {

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return mlir::cast<mlir::RankedTensorType>(tensor.getType());
}
inline DimsRef shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline int64_t bytesOf(mlir::Value tensor) {
  return typeOf(tensor).getNumElements() * dtc::bytesOf(dtypeOf(typeOf(tensor).getElementType()));
}

/// In the module's order.
llvm::SmallVector<ProgramOp> programsOf(mlir::ModuleOp module, ProgramKind kind);

/// Whether `dims` ascend strictly and lie in [0, rank).
bool areAscendingDims(DimsRef dims, int64_t rank);

/// The number that fills `tensor`, if it is a scalar constant or the broadcast of one.
std::optional<Number> matchSplat(mlir::Value tensor);

/// For a `vjp` that builds the gradient of each operand by itself.
llvm::SmallVector<mlir::Value> forEachWanted(llvm::ArrayRef<bool> wanted,
                                             llvm::function_ref<Tensor(unsigned)> gradientOf);

/// Whether the gradients of its owner's results flow to this operand.
bool carriesGradient(mlir::OpOperand &operand);
/// Adds to `varied` the values of `ops` that depend differentiably on those in it.
void spreadVaried(llvm::ArrayRef<mlir::Operation *> ops, llvm::DenseSet<mlir::Value> &varied);
/// The values that the gradient of `loss` reaches, `loss` included.
llvm::DenseSet<mlir::Value> reachedByGradient(mlir::Value loss);

} // namespace dtc::graph
