#include "frontends/step/rules.h"

#include "frontends/lang/eval/arguments.h"
#include "support/nearest_name.h"

namespace dtc {

using lang::Value;

const lang::ast::Parameter *Rule::findKey(std::string_view name) const {
  llvm::ArrayRef all = keys();
  const auto *key = std::ranges::find(all, name, &lang::ast::Parameter::name);
  return key == all.end() ? nullptr : key;
}

Value &BoundRule::key(std::string_view name) {
  return arguments.keywords[rule.findKey(name) - rule.keys().begin()].second;
}

void RuleRunner::run(std::string_view key, std::string name,
                     llvm::function_ref<void(lang::Trace &)> body) {
  lang::Trace trace(lang::Trace::Kind::Update, interpreter.setup, b, std::move(name));
  interpreter.run(trace, fmt::format("{}: {}", recipe.origin(key), key), [&] { body(trace); });
}

Value RuleRunner::libraryFunction(const std::string &file, std::string_view name) {
  return interpreter.attribute(&interpreter.import(file), name);
}

Rule RuleRunner::find(const std::string &table, const std::string &name, const std::string &source,
                      const std::string &file, lang::ast::Definition::Kind kind, size_t leading) {
  std::vector<std::string> known;
  lang::File &code = source.empty() ? interpreter.import(file) : interpreter.load(source);
  for (const lang::Scope::Variable &variable : code.variables()) {
    lang::Function *function = variable.value.as<lang::Function>();
    if (!function || function->definition->kind != kind)
      continue;
    known.emplace_back(variable.name);
    if (variable.name != name)
      continue;
    llvm::ArrayRef parameters = function->definition->parameters;
    if (parameters.size() < leading || !llvm::all_of(parameters, lang::isNamed))
      throw function->definition->position.error(fmt::format(
          "this {} needs {} parameters before its keys, and no *args or **kwargs", table, leading));
    return {function, leading, table};
  }
  std::string hint = didYouMean(name, known);
  if (hint.empty() && !known.empty())
    hint = fmt::format("; it has {}", fmt::join(known, ", "));
  throw recipe.error(table + ".name",
                     fmt::format("{} has no {} '{}'{}", source.empty() ? "the library" : source,
                                 table, name, hint));
}

std::string RuleRunner::keyOf(const Rule &rule, const std::string &table,
                              std::string_view name) const {
  std::string key = fmt::format("{}.{}", table, name);
  return recipe.find(key) ? key : fmt::format("{}.{}", rule.table, name);
}

BoundRule RuleRunner::bind(const Rule &rule, const std::string &table) {
  BoundRule bound = {rule, table};
  for (auto [key, fallback] :
       llvm::zip(rule.keys(), llvm::drop_begin(rule.function->defaults, rule.leading)))
    bound.arguments.keywords.emplace_back(
        key.name, hyperparameters.read(keyOf(rule, table, key.name), fallback));
  return bound;
}

Value RuleRunner::call(const BoundRule &bound, llvm::ArrayRef<Value> leading) {
  lang::Arguments arguments = bound.arguments;
  arguments.positional.assign(leading.begin(), leading.end());
  try {
    Value result = interpreter.call(bound.rule.function, arguments);
    interpreter.moveTo(bound.rule.function->definition->position);
    return result;
  } catch (const lang::Refusal &refusal) {
    auto [name, cause] = llvm::StringRef(refusal.what()).split(": ");
    if (cause.empty() || !bound.rule.findKey(name))
      throw;
    std::string key = keyOf(bound.rule, bound.table, name);
    const Setting *setting = recipe.find(key);
    throw recipe.error(key, cause.str() + (setting ? ", but it is " + setting->str() : ""));
  }
}

} // namespace dtc
