// What a plan holds besides its programs. A module carries it along, so that a dump lacks nothing.
#pragma once

#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

#include <optional>

namespace dtc {

/// `recipe` is TOML, and `provenance` JSON.
void attachJob(mlir::ModuleOp module, llvm::StringRef recipe, llvm::StringRef provenance,
               llvm::ArrayRef<fb::HyperparameterT> hyperparameters);

std::optional<std::string> recipeOf(mlir::ModuleOp module);

/// Fills in what `attachJob` gave the module, if anything. Throws an InputError if it is damaged.
void emitJob(mlir::ModuleOp module, fb::PlanT &plan);

} // namespace dtc
