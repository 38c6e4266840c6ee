#pragma once

#include "compiler/codegen/cuda/architecture.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen::cuda {

/// Lowers a module of entries in place, and returns its text as PTX, which calls nothing. If `dump`
/// is given, it gets the module as it was, and then the PTX as a comment.
std::string compileToPtx(mlir::ModuleOp module, const Architecture &architecture,
                         llvm::raw_ostream *dump);

} // namespace dtc::codegen::cuda
