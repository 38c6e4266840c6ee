// The last lowering: from target-neutral kernels to the code in a plan.
#pragma once

#include "runtime/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

bool isCuda(llvm::StringRef target);

/// Throws an InputError unless `target` is "cpu", for this machine; "cpu:" and a processor or an
/// instruction set by LLVM's name, such as "cpu:x86-64-v3"; "cuda:" and an architecture, such as
/// "cuda:sm_90"; or "cuda", for the oldest of those.
void checkTarget(llvm::StringRef target);

/// Fills `plan.kernels`, but leaves the bodies of those that need code empty.
void listKernels(mlir::ModuleOp module, fb::PlanT &plan);

/// Fills `plan.target`, and `plan.kernels` in the order of kernel::definitionsOf. The module does
/// not change. If `dump` is given, the lowered code is printed there as MLIR.
void generate(mlir::ModuleOp module, llvm::StringRef target, fb::PlanT &plan,
              llvm::raw_ostream *dump = nullptr);

} // namespace dtc::codegen
