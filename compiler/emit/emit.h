// From the plan dialect to the plan's schema.
#pragma once

#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc {

/// Fills the mesh, the arena, the state, the literals, the procedures and the programs.
void emitPlan(mlir::ModuleOp module, fb::PlanT &plan);

} // namespace dtc
