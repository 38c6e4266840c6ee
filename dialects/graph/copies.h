// Under mixed precision, the model reads a trained weight from a 16-bit copy. The parameter itself
// is then a master, which only the update reads.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// The names of the parameters that have a copy.
inline llvm::DenseSet<mlir::StringAttr> mastersIn(mlir::ModuleOp module) {
  llvm::DenseSet<mlir::StringAttr> masters;
  for (StateOp state : module.getOps<StateOp>())
    if (mlir::FlatSymbolRefAttr master = state.getMasterAttr())
      masters.insert(master.getAttr());
  return masters;
}

/// Null unless the state is a copy.
inline StateOp masterOf(StateOp state, const mlir::SymbolTable &states) {
  mlir::FlatSymbolRefAttr master = state.getMasterAttr();
  return master ? states.lookup<StateOp>(master.getAttr()) : nullptr;
}

} // namespace dtc::graph
