// Which blocks may become functions. A function only saves time in compiling, so a block whose step
// would be slower or larger in one stays flat.
#pragma once

#include "compiler/structure/block_instances.h"

namespace dtc {

class OutlinePolicy {
public:
  OutlinePolicy(graph::ProgramOp program, llvm::ArrayRef<BlockInstance> instances,
                const mlir::SymbolTable &states);

  bool suitsFunction(const BlockInstance &block) const;

  bool isLoss(mlir::Value value) const { return value == loss; }
  /// Whether the gradient of the loss flows back through this use.
  bool getsGradient(mlir::OpOperand &use) const;

private:
  bool isWeight(mlir::Value value) const;
  bool hasCostlyBorder(const BlockInstance &block) const;
  bool hasOwnHead(const BlockInstance &block) const;

  const mlir::SymbolTable &states;
  mlir::Value loss;
  /// The values that the loss depends on, and those that depend on a trained parameter.
  llvm::DenseSet<mlir::Value> reached, varied;
  /// The number of each op's instance, from 1, and of the last instance that depends on the op.
  llvm::DenseMap<mlir::Operation *, size_t> owners, lastReaders;
};

} // namespace dtc
