// Decides which ops of a program share a kernel.
//
// An op is either *inlined*, and computed afresh by every kernel that needs it, or a *member* of
// one group. A group's kernel visits `elements` points. If it reduces, its pattern divides the
// points into rows, and each member has a value either for each point or for each row.
#pragma once

#include "compiler/fusion/pattern.h"

namespace dtc::fusion {

struct Group {
  /// Each after the members that it reads.
  llvm::SmallVector<mlir::Operation *> members;
  /// The members' results that are read from memory later.
  llvm::SmallVector<mlir::Value> outputs;
  int64_t elements;
  Pattern pattern;
  /// The member in whose place the kernel runs.
  mlir::Operation *place;
};

struct Grouping {
  /// In the order of their places.
  std::vector<Group> groups;
  llvm::DenseSet<mlir::Value> inlined;
};

/// Whether computing the function again costs less than loading its result.
bool isCheap(graph::Function function);
/// Choosing among many parts at each element would take quadratic time. Such a concatenation is cut
/// into equal pieces instead, and its kernel copies one element of each at every point. Returns
/// their shape, or nothing for any other op.
std::optional<graph::Dims> pieceOf(mlir::Operation *op);
/// The tensor to which the scatter is added, if one kernel does both. It can then work in place.
mlir::Value addendOf(graph::ScatterOp scatter);
/// Whether a kernel.loops can compute the op.
bool isFusible(mlir::Operation *op);
/// Whether the op's result is there before a program starts.
bool isSource(mlir::Operation *op);
/// Whether the op only hands values to the runtime, and so may run at any later time.
bool isSink(mlir::Operation *op);

Grouping findGroups(mlir::Block &program);

} // namespace dtc::fusion
