// Which ops of a block are needed only if some predicate holds.
#pragma once

#include "dialects/graph/control.h"

namespace dtc {

/// Finds the values that all ranks are sure to share, in a partitioned program.
class RankAgreement {
public:
  explicit RankAgreement(graph::ProgramOp program);

  /// Takes note of an op that is new, and of all inside it. Its operands are known.
  void add(mlir::Operation *op);
  bool isShared(mlir::Value value) const { return differences.lookup(value) == 0; }

private:
  /// One bit for each axis of the mesh.
  using Axes = uint64_t;

  Axes axisNamed(llvm::StringRef scalarName);
  Axes splitAxes(mlir::Operation *owner, mlir::Value local);

  mlir::SymbolTable states;
  llvm::StringMap<Axes> axes;
  /// The axes along which each value may differ.
  llvm::DenseMap<mlir::Value, Axes> differences;
};

/// `predicate`, or else one of those whose conjunction it is, that `accepts`; or null.
mlir::Value findImplied(mlir::Value predicate, llvm::function_ref<bool(mlir::Value)> accepts);
/// Whether `other` is `predicate`, or one of those whose conjunction it is. False for null.
bool implies(mlir::Value predicate, mlir::Value other);

/// The predicate of each op that has one. Of nested ones it is the outermost.
using Conditions = llvm::DenseMap<mlir::Operation *, mlir::Value>;

/// On the way, users of a graph.when that know its predicate are given the operand that it would
/// choose, and unused ops are erased. A collective gets only a predicate that all ranks share.
Conditions findConditions(mlir::Block &code, const RankAgreement &agreement);

} // namespace dtc
