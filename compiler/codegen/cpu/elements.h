// Element types in registers and in memory. In registers, 16-bit floats are f32 that have been
// rounded to them. In memory they are i16, and booleans are i8.
#pragma once

#include "compiler/codegen/cpu/lanes.h"
#include "compiler/codegen/cpu/processor.h"

namespace dtc::codegen::cpu {

mlir::Type registerTypeOf(mlir::Type type);
mlir::Type memoryTypeOf(mlir::Type type);

Lanes decode(Lanes stored, mlir::Type type, const Processor &processor);
/// Rounds to the nearest, and ties to even.
Lanes encode(Lanes x, mlir::Type type, const Processor &processor);

/// Converts between register types as Function::Cast does.
Lanes convert(Lanes x, mlir::Type type);

} // namespace dtc::codegen::cpu
