#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen::cpu {

/// In f32, vector code that is right to a few units in the last place. In f64, calls of libm.
Lanes applyTranscendental(graph::Function function, llvm::ArrayRef<Lanes> operands);

} // namespace dtc::codegen::cpu
