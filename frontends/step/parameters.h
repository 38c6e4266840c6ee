// Which parameters a recipe's globs pick.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/recipe/recipe.h"

namespace dtc {

/// The state's name, and then its aliases.
std::vector<std::string> namesOf(graph::StateOp state);

/// Ends the message about a glob that matches none of `names`.
std::string suggestGlob(const std::string &glob, const std::vector<std::string> &names);

/// Whether a glob matches the state's name or one of its aliases.
bool matchesAny(llvm::ArrayRef<std::string> globs, graph::StateOp state);

/// Refuses a glob of the recipe's `key` that matches no parameter.
void checkGlobs(const RecipeKeys &recipe, const std::string &key, llvm::ArrayRef<std::string> globs,
                mlir::ModuleOp module);

/// Takes the mark `trainable` away as `model.frozen` and `model.trainable` say.
void freezeParameters(const Recipe::Model &model, mlir::ModuleOp module);

} // namespace dtc
