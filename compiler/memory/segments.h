// The stretches of a forward pass that are recomputed as one.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The segment of each forward op that has one. Segments are numbered from 1.
using Segments = llvm::DenseMap<mlir::Operation *, int64_t>;

/// One segment for each outermost call of a module whose class or path matches a glob.
Segments segmentsMatching(graph::ProgramOp program, llvm::ArrayRef<std::string> globs);

/// One segment for each block, that is, each outermost numbered module with others inside it. What
/// lies between blocks is cut into about as many segments as each has matrix products.
Segments segmentsOfWholeModel(graph::ProgramOp program);

/// The classes and the paths of the modules that compute anything, sorted.
std::vector<std::string> moduleNames(graph::ProgramOp program);

} // namespace dtc
