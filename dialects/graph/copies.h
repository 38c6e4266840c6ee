// Under mixed precision, the model reads a trained weight from a 16-bit copy. The parameter itself
// is then a master, which only the update reads.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

inline constexpr llvm::StringLiteral kCopyPrefix = "copy/";

/// Null unless the state is a master.
inline StateOp copyOf(StateOp state, const mlir::SymbolTable &states) {
  auto copy = states.lookup<StateOp>((kCopyPrefix + state.getSymName()).str());
  return copy && copy.getRole() == Role::Copy ? copy : nullptr;
}

/// Null unless the state is a copy.
inline StateOp masterOf(StateOp state, const mlir::SymbolTable &states) {
  if (state.getRole() != Role::Copy)
    return nullptr;
  return states.lookup<StateOp>(state.getSymName().drop_front(kCopyPrefix.size()));
}

} // namespace dtc::graph
