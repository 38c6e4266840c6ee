// Which ops of a flat program belong to which call of a block, and in which stage they can run.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Everything that a program does for one call of one block.
struct BlockInstance {
  graph::ScopeAttr scope;
  /// In the program's order.
  llvm::SmallVector<mlir::Operation *, 0> ops;
  /// For each op. The ops of one stage can run without waiting for the rest of the program.
  llvm::SmallVector<int, 0> stages;
  /// Whether it needs a result of the instance before it, as a layer of a stack does.
  bool followsAnother = false;
};

/// The instances of the blocks whose class has at least `leastCalls`, in the order in which they
/// run.
///
/// This prepares the program without changing its meaning. Each instance gets its own copy of the
/// free ops that it uses, and its own `graph.gradient` for its parameters.
std::vector<BlockInstance> findBlockInstances(graph::ProgramOp program, int64_t leastCalls);

/// The same for a program that only gives state its first values, and so calls no module. An
/// instance has the ops that serve only the states that one of `calls` binds.
std::vector<BlockInstance> findInitializers(graph::ProgramOp program,
                                            llvm::ArrayRef<graph::CallOp> calls);

} // namespace dtc
