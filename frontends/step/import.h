// From a recipe to the graph dialect.
#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/lang/hyperparameter.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace dtc {

struct ImportedRecipe {
  /// Verified and without dead ops: the state, then the programs "init", "train" and, if the recipe
  /// has something to evaluate, "evaluate".
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The recipe's numbers that the programs may read with graph.scalar, sorted by key.
  std::vector<lang::Hyperparameter> hyperparameters;
  /// The only number of rows that the model can be trained on, if it has one.
  std::optional<int64_t> fixedBatch;
};

/// The rows that "train" is written for. With one micro-batch, its graph::microBatchesOf is
/// above 1.
enum class Traced : uint8_t {
  /// Unless the model's fixed batch is that of a micro-batch.
  WholeBatch,
  MicroBatch
};

/// Throws an InputError if the recipe, the model or the data's description is wrong.
ImportedRecipe importRecipe(mlir::MLIRContext &context, const Recipe &recipe,
                            Traced traced = Traced::WholeBatch);

} // namespace dtc
