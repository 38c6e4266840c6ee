#pragma once

#include "compiler/codegen/common/instruction_set.h"

namespace dtc::codegen {

/// Any function but Cast, on register types. A lane's result depends on nothing but its operands:
/// not on its neighbours, nor on the vector's length.
Lanes applyFunction(graph::Function function, llvm::ArrayRef<Lanes> operands,
                    const InstructionSet &set);

} // namespace dtc::codegen
