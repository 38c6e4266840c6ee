// Tells reports what a program computes from what, and what its arena holds meanwhile.
#pragma once

#include "compiler/buffers/arena.h"

namespace dtc {

/// Writes the plan.temporary and plan.reads ops of `program`. `commandTimes` has the time of each
/// command that does work, as `memory` counts time.
void writeDataflow(graph::ProgramOp program, const ProgramMemory &memory,
                   llvm::ArrayRef<int64_t> commandTimes, mlir::SymbolTableCollection &symbols,
                   graph::Builder &b);

} // namespace dtc
