// Which passes run, and in what order.
#pragma once

#include "compiler/pipeline.h"

#include "mlir/Pass/PassManager.h"

namespace dtc {

/// The first stage and the last, which have no passes.
inline constexpr llvm::StringLiteral kImport = "import", kCodegen = "codegen";

struct Stage {
  llvm::StringLiteral name;
  void (*addPasses)(mlir::OpPassManager &passes, const CompileOptions &options);
};

llvm::ArrayRef<Stage> stages();

} // namespace dtc
