// What a target's code generator provides.
#pragma once

#include "compiler/codegen/common/kept_code.h"
#include "compiler/target/target.h"
#include "dialects/kernel/kernel.h"
#include "formats/plan/plan_generated.h"

namespace dtc::codegen {

/// The kernels that need code, each with its record in the plan.
using GeneratedKernels = llvm::MapVector<kernel::LoopsOp, fb::GeneratedT *>;

struct Generator {
  fb::TargetKind kind;
  /// Adds the dialects in which it builds code.
  void (*registerDialects)(mlir::DialectRegistry &registry);
  /// Completes the kernels' records, and stores their code in `result`.
  void (*generate)(mlir::ModuleOp module, const Target &target, const GeneratedKernels &kernels,
                   KeptCode &kept, fb::TargetT &result);
  /// Whether that code is text, which a dump can show.
  bool givesText;
};

namespace cpu {
Generator generator();
}
namespace cuda {
Generator generator();
}

} // namespace dtc::codegen
