#pragma once

#include "frontends/lang/eval/trace.h"

namespace dtc {

/// Declares the update's state, writes its next values at `train`'s insertion point, and moves the
/// computation of its first values into the program "init".
class OptimizerState {
public:
  OptimizerState(mlir::ModuleOp module, graph::Builder &train);

  void add(const lang::Trace::Slot &slot);

private:
  graph::ProgramOp program;
  graph::Builder init;
  graph::Builder &train;
  /// A state that is not here is loaded from files, and "init" reads it.
  llvm::StringMap<mlir::Value> firstValues;
  mlir::IRMapping copies;
};

} // namespace dtc
