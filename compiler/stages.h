// Which passes run, and in what order.
#pragma once

#include "compiler/pass_list.h"
#include "compiler/pipeline.h"

namespace dtc {

/// The first stage and the last, which have no passes.
inline constexpr llvm::StringLiteral kImport = "import", kCodegen = "codegen";

struct Stage {
  llvm::StringLiteral name;
  void (*addPasses)(PassList &passes, const CompileOptions &options);
};

llvm::ArrayRef<Stage> stages();

} // namespace dtc
