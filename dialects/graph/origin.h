// An op's location says where it came from: the user's line, the module that was running, and the
// phase of the step. Ops that replace others inherit it, so it survives down to the kernels.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// `source` is a file, line and column, or unknown; `scope` may be null.
mlir::Location makeOrigin(mlir::Location source, Phase phase, ScopeAttr scope);
mlir::Location withPhase(mlir::Location location, Phase phase);

/// Forward for a location that names none.
Phase phaseOf(mlir::Location location);
/// The innermost module call, or null.
ScopeAttr scopeOf(mlir::Location location);
/// "file:line:column", or empty.
std::string sourceOf(mlir::Location location);

} // namespace dtc::graph
