// Models that PyTorch's torch.export.save wrote.
#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/step/model.h"

#include <memory>

namespace dtc::torch {

/// Reads `model.source`, and `model.eval_source` if there is one. Throws an InputError unless every
/// op in them is supported. An archive without values is accepted only along with `model.weights`,
/// and its parameters and buffers then get no pieces. The model must not outlive the context.
std::unique_ptr<Model> importModel(const Recipe::Model &keys, mlir::MLIRContext &context);

} // namespace dtc::torch
