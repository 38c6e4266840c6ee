// From a model and its optimizer to the graph dialect.
#pragma once

#include "frontends/lang/hyperparameter.h"
#include "frontends/step/model.h"
#include "frontends/step/tables.h"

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

/// Reads `model.source`. Throws an InputError if it is wrong.
std::unique_ptr<Model> openModel(mlir::MLIRContext &context, const Recipe::Model &table);

/// Builds the step of a model that has just been opened. `examples` has the type of one example for
/// each input that the model gets. Throws an InputError if a table or the model is wrong.
ImportedRecipe importStep(mlir::MLIRContext &context, Model &model, const StepTables &tables,
                          const std::map<std::string, TensorSpec> &examples, Traced traced);

} // namespace dtc
