// Runs the update's code, which is in the model language, with its keys from the recipe.
#pragma once

#include "frontends/lang/settings.h"

namespace dtc {

/// A function of the language whose leading arguments come from the step, and the rest from keys.
struct Rule {
  lang::Function *function = nullptr;
  size_t leading = 0;
  /// The recipe's table that holds its keys.
  std::string table;

  llvm::ArrayRef<lang::ast::Parameter> keys() const {
    return llvm::ArrayRef(function->definition->parameters).drop_front(leading);
  }
  /// Null if it takes none of that name.
  const lang::ast::Parameter *findKey(std::string_view name) const;
};

/// A rule with values for its keys.
struct BoundRule {
  Rule rule;
  /// The table that sets them: the rule's own, or a group's, which inherits from that.
  std::string table;
  lang::Arguments arguments;

  /// `name` must be one of the rule's keys.
  lang::Value &key(std::string_view name);
};

class RuleRunner {
public:
  RuleRunner(const RecipeKeys &recipe, graph::Builder &b)
      : interpreter(*b.getContext()), hyperparameters(recipe, interpreter), recipe(recipe), b(b) {}

  /// The methods below work inside `body` only. An error without a line of the user's is one about
  /// the recipe's `key`. `name` prefixes the names of the state that is declared.
  void run(std::string_view key, std::string name, llvm::function_ref<void(lang::Trace &)> body);

  lang::Value libraryFunction(const std::string &file, std::string_view name);
  /// The block that the recipe's `table` names, in its `source` or else in the library's `file`.
  Rule find(const std::string &table, const std::string &name, const std::string &source,
            const std::string &file, lang::ast::Definition::Kind kind, size_t leading);
  BoundRule bind(const Rule &rule, const std::string &table);
  /// An assertion whose message begins with "KEY: " fails as an error about that key.
  lang::Value call(const BoundRule &bound, llvm::ArrayRef<lang::Value> leading);

  lang::Interpreter interpreter;
  lang::Hyperparameters hyperparameters;

private:
  /// The dotted key from which a rule bound to `table` takes `name`.
  std::string keyOf(const Rule &rule, const std::string &table, std::string_view name) const;

  const RecipeKeys &recipe;
  graph::Builder &b;
};

} // namespace dtc
