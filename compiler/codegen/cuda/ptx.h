#pragma once

#include "compiler/codegen/common/kept_code.h"
#include "compiler/target/target.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen::cuda {

/// Lowers a module of entries in place, and returns its text as PTX, which calls nothing.
std::string compileToPtx(mlir::ModuleOp module, const Target &target, KeptCode &kept);

} // namespace dtc::codegen::cuda
