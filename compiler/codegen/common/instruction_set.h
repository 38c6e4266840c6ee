#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen {

/// What differs between targets in the arithmetic of a single point.
struct InstructionSet {
  /// Whether an instruction converts between this 16-bit float and f32.
  bool converts(mlir::Type half) const { return half.isF16() ? convertsF16 : convertsBF16; }

  bool convertsF16 = false, convertsBF16 = false;
  Lanes (*applyTranscendental)(graph::Function, llvm::ArrayRef<Lanes>) = nullptr;
};

} // namespace dtc::codegen
