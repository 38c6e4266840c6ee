// `dtc init`: starts a project from a recipe that ships.
#pragma once

#include <string>

namespace dtc {

/// A line for each shipped recipe: its name, and its first sentence.
std::string listShippedRecipes();

/// Copies the recipe `name` into `folder` as recipe.toml, with the model files that it needs. It
/// replaces no file. Returns what to do next, calling this program `program`.
std::string startProject(const std::string &name, const std::string &folder,
                         const std::string &program);

} // namespace dtc
