// A recipe's keys as the arguments of a model, an optimizer or a schedule.
#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/lang/eval/interpreter.h"

#include <set>

namespace dtc::lang {

/// A compile-time value. A table becomes a dict.
Value valueOf(Heap &heap, const Setting &setting);

/// Refuses a key of `table`, whose dotted name is `prefix`, that none of `owner`'s parameters
/// takes.
void checkKeys(const RecipeKeys &recipe, const std::string &prefix, const Setting::Table &table,
               llvm::ArrayRef<ast::Parameter> parameters, std::string_view owner);

/// Makes a recipe's numbers into numbers that one program reads at run time.
class Hyperparameters {
public:
  Hyperparameters(const RecipeKeys &recipe, Interpreter &interpreter)
      : recipe(recipe), interpreter(interpreter) {}

  /// The argument for the recipe's `key`, which is `fallback` where the recipe is silent and must
  /// otherwise be of its kind. Its numbers are hyperparameters, unless the fallback is an int.
  Value read(const std::string &key, const std::optional<Value> &fallback);

  /// Sorted by key.
  std::vector<Hyperparameter> all() const;
  /// Those that the recipe sets to other than their defaults.
  std::vector<Hyperparameter> chosen() const;

private:
  Value number(const std::string &key, double value);
  Value readList(const std::string &key, const Setting::List *list, const Sequence *fallback);

  const RecipeKeys &recipe;
  Interpreter &interpreter;
  std::map<std::string, Hyperparameter> hyperparameters;
  std::set<std::string> chosenKeys;
};

} // namespace dtc::lang
