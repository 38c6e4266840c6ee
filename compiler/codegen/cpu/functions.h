#pragma once

#include "compiler/codegen/cpu/lanes.h"

namespace dtc::codegen::cpu {

/// Any function but Cast, on register types. A lane's result depends on nothing but its operands:
/// not on its neighbours, nor on the vector's length.
Lanes applyFunction(graph::Function function, llvm::ArrayRef<Lanes> operands);

} // namespace dtc::codegen::cpu
