// What a plan holds besides its programs. A module carries it along, so that a dump lacks nothing.
#pragma once

#include "runtime/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

#include <optional>

namespace dtc {

/// `recipe` is TOML.
void attachJob(mlir::ModuleOp module, llvm::StringRef recipe,
               llvm::ArrayRef<fb::HyperparameterT> hyperparameters);

std::optional<std::string> recipeOf(mlir::ModuleOp module);

/// Fills the recipe and the hyperparameters, if the module has them. Throws an InputError if they
/// are not as `attachJob` leaves them.
void emitJob(mlir::ModuleOp module, fb::PlanT &plan);

} // namespace dtc
