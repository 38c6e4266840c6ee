// The last lowering: from target-neutral kernels to the code in a plan.
#pragma once

#include "runtime/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

/// Throws an InputError unless `target` is "cpu", for this machine, or "cpu:" and a processor or
/// an instruction set by LLVM's name, such as "cpu:x86-64-v3".
void checkTarget(llvm::StringRef target);

/// Fills `plan.target`, and `plan.kernels` in the order of kernel::definitionsOf. The module does
/// not change. If `dump` is given, the vector code is printed there as MLIR.
void generate(mlir::ModuleOp module, llvm::StringRef target, fb::PlanT &plan,
              llvm::raw_ostream *dump = nullptr);

} // namespace dtc::codegen
