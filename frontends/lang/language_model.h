#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/step/model.h"

#include <memory>

namespace dtc::lang {

/// Builds the model of the .dt file `model.source` from `model.args`. It must outlive neither the
/// context nor the table.
std::unique_ptr<Model> loadModel(mlir::MLIRContext &context, const Recipe::Model &table);

} // namespace dtc::lang
