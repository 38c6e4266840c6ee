// The last lowering: from target-neutral kernels to the code in a plan.
#pragma once

#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

bool isCuda(llvm::StringRef target);
/// 90 for "cuda:sm_90", and 0 for a CPU.
int capabilityOf(llvm::StringRef target);

/// Throws an InputError unless `target` is "cpu", for this machine; "cpu:" and a processor or an
/// instruction set by LLVM's name, such as "cpu:x86-64-v3"; "cuda:" and an architecture, such as
/// "cuda:sm_90"; or "cuda", for the oldest of those.
void checkTarget(llvm::StringRef target);

/// Fills in as much of `plan.kernels` and `plan.target` as an estimate needs, and generates no
/// code.
void listKernels(mlir::ModuleOp module, llvm::StringRef target, fb::PlanT &plan);

/// Fills `plan.target`, and `plan.kernels` in the order of kernel::definitionsOf. If it
/// `keepsCode`, the functions stay in the module; those that a module holds already are used.
void generate(mlir::ModuleOp module, llvm::StringRef target, fb::PlanT &plan,
              bool keepsCode = false);

bool holdsCode(mlir::ModuleOp module);

/// Those of the code that a module may hold.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace dtc::codegen
