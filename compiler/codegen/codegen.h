// The last lowering: from target-neutral kernels to the code in a plan.
#pragma once

#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

/// Fills in as much of `plan.kernels` and `plan.target` as an estimate needs, and generates no
/// code.
void listKernels(mlir::ModuleOp module, fb::PlanT &plan);

/// Fills `plan.target` with code for the module's target, and `plan.kernels` in the order of
/// kernel::definitionsOf. If it `keepsCode`, the functions stay in the module; those that a module
/// holds already are used.
void generate(mlir::ModuleOp module, fb::PlanT &plan, bool keepsCode = false);

/// The plan's machine code, if that is text such as PTX; otherwise empty.
llvm::StringRef listingOf(const fb::PlanT &plan);

bool holdsCode(mlir::ModuleOp module);

/// Those of the code that a module may hold.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace dtc::codegen
