#ifndef DTC_PASS_BASE
#define DTC_PASS_BASE

include "mlir/Pass/PassBase.td"

class ModulePass<string flag> : Pass<flag, "::mlir::ModuleOp">;

#endif
