// Random numbers for a program that sees only some of the rows at a time.
#pragma once

#include "compiler/analysis/row_analysis.h"

namespace dtc {

/// The positions from which a program's random numbers follow.
llvm::SmallVector<graph::IotaOp> drawnPositionsIn(graph::ProgramOp program);

/// Makes `positions` those of a larger tensor, in which the part `rows` has `wholeSize`. The
/// program holds one batch of that, and `number` builds the scalar that says which.
void continueDraws(graph::IotaOp positions, graph::DimPart rows, int64_t wholeSize,
                   llvm::function_ref<graph::Tensor(graph::Builder &)> number);

} // namespace dtc
