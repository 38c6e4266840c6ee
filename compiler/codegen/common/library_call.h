#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen {

/// Calls an external function once for each lane. As in libm, the name for f32 gets an "f".
Lanes callLibrary(llvm::StringRef name, llvm::ArrayRef<Lanes> operands);

} // namespace dtc::codegen
