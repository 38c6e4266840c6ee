// What `[eval]` asks of the model's outputs, beyond its own scalars.
#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/step/model.h"

namespace dtc {

/// Appends to the evaluation program that `b` is building: a scalar for each k of a top-k metric,
/// and the tensors that the runtime needs for retrieval and for `eval.outputs`.
void buildEvalOutputs(const Recipe::Eval &eval, graph::Builder &b, const Model::Outputs &outputs,
                      const std::map<std::string, mlir::Value> &inputs);

} // namespace dtc
