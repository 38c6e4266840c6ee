// From a recipe to the graph dialect.
#pragma once

#include "frontends/lang/hyperparameter.h"
#include "frontends/recipe/recipe.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace dtc {

struct ImportedRecipe {
  /// Verified and without dead ops: the state, then the programs "init", "train" and, if the recipe
  /// has something to evaluate, "evaluate".
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The recipe's numbers that the programs may read with graph.scalar, sorted by key.
  std::vector<lang::Hyperparameter> hyperparameters;
};

/// Throws an InputError if the recipe, the model or the data's description is wrong.
ImportedRecipe importRecipe(mlir::MLIRContext &context, const Recipe &recipe);

} // namespace dtc
