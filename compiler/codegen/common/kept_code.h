// The generated functions as MLIR, in modules nested in the plan's. The last dump holds them, and
// compiling that dump uses them as they stand.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace dtc::codegen {

class KeptCode {
public:
  KeptCode(mlir::ModuleOp owner, bool keepsNew)
      : owner(owner), given(owner.getOps<mlir::ModuleOp>()), keepsNew(keepsNew) {}

  /// What a dump brought along, if anything.
  llvm::ArrayRef<mlir::ModuleOp> getGiven() const { return given; }

  void keep(mlir::ModuleOp code) {
    if (keepsNew && given.empty())
      owner.push_back(code.clone());
  }

private:
  mlir::ModuleOp owner;
  llvm::SmallVector<mlir::ModuleOp> given;
  bool keepsNew;
};

} // namespace dtc::codegen
