// Finding one's way through functions and calls. call_ops.td describes the ops.
//
// Operand i of a call is result i of the op that begins its stage, and result i of the call is
// operand i of the op that ends it. That includes the handles, which are number 0.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// One stage of a function.
struct Stage {
  /// A graph.enter, or the suspend that ends the stage before.
  mlir::Operation *entry;
  SuspendOp exit;
  /// One for each block. The blocks have the same order in all stages: that of their first calls.
  llvm::SmallVector<CallOp> calls;
};

llvm::SmallVector<Stage, 4> stagesOf(FuncOp function);
/// The stage's ops, without borders. The first stage also has those that stand before its entry,
/// and the last those that follow its exit.
llvm::SmallVector<mlir::Operation *> opsOf(const Stage &stage);
/// Removes the inputs that the body does not use, from the function and from its calls.
void dropUnusedInputs(FuncOp function);

FuncOp functionOf(CallOp call);
/// The call of the same block's first stage, which binds its states.
CallOp firstCallOf(CallOp call);
/// The ops that begin and end the stage that `call` runs.
mlir::Operation *entryOf(CallOp call);
SuspendOp exitOf(CallOp call);

/// Whether the op is a function, a call, an enter or a suspend. These compute nothing.
bool isBorder(mlir::Operation *op);

/// The program's code, and then the body of each of its functions.
llvm::SmallVector<mlir::Block *> flatBlocksOf(ProgramOp program);

/// The program's ops, without borders. The ops of each stage stand once, for its earliest call.
llvm::SmallVector<mlir::Operation *> opsInOrder(ProgramOp program);

/// The values that arrive as `value`, looking through borders: `value` itself unless a border gives
/// it. A stage's input has a source for each call, and equal ones are listed once.
llvm::SmallVector<mlir::Value, 2> sourcesOf(mlir::Value value);
/// The uses that `value` reaches, looking through borders, each once.
llvm::SmallVector<mlir::OpOperand *> usesOf(mlir::Value value);

/// Maps each state that a call binds, in any program, to one that stands for all those that share
/// code with it. They must keep one type and one placement, even where a program names them itself.
llvm::DenseMap<mlir::StringAttr, mlir::StringAttr> representativesOfStates(mlir::ModuleOp module);

} // namespace dtc::graph
