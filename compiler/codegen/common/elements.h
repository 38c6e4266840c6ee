// Element types in registers and in memory. In registers, 16-bit floats are f32 that have been
// rounded to them. In memory they are i16, and booleans are i8.
#pragma once

#include "compiler/codegen/common/instruction_set.h"

namespace dtc::codegen {

mlir::Type registerTypeOf(mlir::Type type);
mlir::Type memoryTypeOf(mlir::Type type);

Lanes decode(Lanes stored, mlir::Type type, const InstructionSet &set);
/// Rounds to the nearest, and ties to even.
Lanes encode(Lanes x, mlir::Type type, const InstructionSet &set);

/// Converts between register types as Function::Cast does.
Lanes convert(Lanes x, mlir::Type type);
/// Converts to the register type of `type`, and rounds to `type` itself.
Lanes roundTo(mlir::Type type, Lanes x, const InstructionSet &set);

} // namespace dtc::codegen
