// The end of a training step: clipping, the preconditioner, the schedule and the optimizer, all
// code in the language.
#pragma once

#include "dialects/graph/graph.h"
#include "frontends/lang/hyperparameter.h"
#include "frontends/step/layers.h"
#include "frontends/step/tables.h"

namespace dtc {

struct TrainedParameter {
  graph::StateOp state;
  mlir::Value value;
  mlir::Value gradient;
};

/// The results of the backward pass.
struct Gradients {
  std::vector<TrainedParameter> parameters;
  /// Those of the preconditioner, if there is one.
  std::vector<Layer> layers;
};

/// Appends the update, its writes and the output "lr" to the program that `b` is building. Declares
/// the optimizer's state, and writes its first values in "init".
std::vector<lang::Hyperparameter> buildUpdate(const UpdateTables &tables, mlir::ModuleOp module,
                                              graph::Builder &b, const Gradients &gradients);

} // namespace dtc
