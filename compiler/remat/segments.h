// The stretches of a forward pass that are recomputed as one. Finding them may specialise or inline
// functions, so that no segment crosses a call.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The segment of each forward op that has one. Segments are numbered from 1.
using Segments = llvm::DenseMap<mlir::Operation *, int64_t>;

/// One segment for each outermost call of a module whose class or path matches a glob, or that
/// lies in a list whose path does. Where a glob's entry of `chunks` is not 0, each run of sibling
/// matches is cut into that many segments instead, or else each match that holds so many blocks.
Segments segmentsMatching(graph::ProgramOp program, llvm::ArrayRef<std::string> globs,
                          llvm::ArrayRef<int64_t> chunks);

/// One segment for each outermost block. What lies between blocks is cut into about as many
/// segments as each has matrix products.
Segments segmentsOfWholeModel(graph::ProgramOp program);

/// The classes and the paths of the modules that compute anything, sorted. With `lists`, also the
/// paths of the containers that they lie in, which are never called themselves.
std::vector<std::string> moduleNames(graph::ProgramOp program, bool lists = false);

} // namespace dtc
