#include "frontends/lang/settings.h"

#include "frontends/lang/eval/arguments.h"
#include "support/nearest_name.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

namespace dtc::lang {
namespace {

/// What `setting` would have to be to replace `fallback`; empty if it can.
std::string mismatch(const Setting &setting, const Value &fallback) {
  if (fallback.is<bool>() && !setting.as<bool>())
    return "true or false";
  if (fallback.is<int64_t>() && !setting.as<int64_t>())
    return "a whole number";
  if (fallback.is<double>() && !setting.number())
    return "a number";
  if (fallback.is<String>() && !setting.as<std::string>())
    return "a string";
  const Sequence *sequence = fallback.as<Sequence>();
  const auto *list = setting.as<Setting::List>();
  if (sequence && sequence->isTuple && (!list || list->size() != sequence->items.size()))
    return fmt::format("a list of {}", sequence->items.size());
  return sequence && !list ? "a list" : "";
}

} // namespace

Value valueOf(Heap &heap, const Setting &setting) {
  return std::visit(
      [&]<typename T>(const T &value) -> Value {
        if constexpr (std::is_same_v<T, Setting::Table>) {
          auto *dict = heap.make<Dict>();
          for (const auto &[key, item] : value)
            dict->set(heap.string(key), valueOf(heap, item));
          return dict;
        } else if constexpr (std::is_same_v<T, Setting::List>) {
          std::vector<Value> items;
          items.reserve(value.size());
          for (const Setting &item : value)
            items.push_back(valueOf(heap, item));
          return heap.list(std::move(items));
        } else if constexpr (std::is_same_v<T, std::string>) {
          return heap.string(value);
        } else {
          return value;
        }
      },
      setting.value);
}

void checkKeys(const RecipeKeys &recipe, const std::string &prefix, const Setting::Table &table,
               llvm::ArrayRef<ast::Parameter> parameters, std::string_view owner) {
  std::vector<std::string> known;
  for (const ast::Parameter &parameter : parameters) {
    if (parameter.kind == ast::Parameter::Kind::KeywordRest)
      return;
    if (isNamed(parameter))
      known.push_back(parameter.name);
  }
  for (const std::string &key : llvm::make_first_range(table)) {
    if (llvm::is_contained(known, key))
      continue;
    std::string hint = didYouMean(key, known);
    if (hint.empty())
      hint = known.empty() ? ", which takes none"
                           : fmt::format(", which takes {}", fmt::join(known, ", "));
    throw recipe.error(fmt::format("{}.{}", prefix, key),
                       fmt::format("unknown key for {}{}", owner, hint));
  }
}

Value Hyperparameters::read(const std::string &key, const std::optional<Value> &fallback) {
  const Setting *setting = recipe.find(key);
  if (!setting && !fallback)
    throw recipe.error(key, "missing; it has no default");
  Value pattern = fallback.value_or(Value());
  if (std::string expected = setting ? mismatch(*setting, pattern) : ""; !expected.empty())
    throw recipe.error(key, fmt::format("expected {}, but found {}", expected, setting->str()));

  const auto *list = setting ? setting->as<Setting::List>() : nullptr;
  if (list || pattern.is<Sequence>())
    return readList(key, list, pattern.as<Sequence>());
  if (!setting)
    return pattern.is<double>() ? number(key, *pattern.as<double>()) : pattern;
  if (setting->number() && !pattern.is<int64_t>()) {
    if (!pattern.is<double>() || setting->number() != *pattern.as<double>())
      chosenKeys.insert(key);
    return number(key, recipe.number(key).value_or(0));
  }
  return valueOf(interpreter.heap, *setting);
}

Value Hyperparameters::readList(const std::string &key, const Setting::List *list,
                                const Sequence *fallback) {
  llvm::SaveAndRestore depth(interpreter.nesting, interpreter.nesting + 1);
  if (interpreter.nesting > static_cast<int>(Interpreter::kMaxCallDepth))
    throw Error("a default is nested more than {} deep", Interpreter::kMaxCallDepth);
  std::vector<Value> items;
  for (size_t i = 0, size = list ? list->size() : fallback->items.size(); i < size; ++i) {
    std::optional<Value> item;
    if (fallback && !fallback->items.empty())
      item = fallback->items[std::min(i, fallback->items.size() - 1)];
    items.push_back(read(fmt::format("{}.{}", key, i), item));
  }
  return interpreter.heap.sequence(std::move(items), fallback && fallback->isTuple);
}

Value Hyperparameters::number(const std::string &key, double value) {
  Hyperparameter &hyperparameter =
      hyperparameters.try_emplace(key, Hyperparameter{key, value, recipe.origin(key)})
          .first->second;
  graph::Builder &b = interpreter.builder();
  return Tensor{graph::runtimeScalar(b, key, b.getF64Type()), /*isNumber=*/true, &hyperparameter};
}

std::vector<Hyperparameter> Hyperparameters::all() const {
  auto values = llvm::make_second_range(hyperparameters);
  return {values.begin(), values.end()};
}

std::vector<Hyperparameter> Hyperparameters::chosen() const {
  std::vector<Hyperparameter> result = all();
  std::erase_if(result, [&](const Hyperparameter &each) { return !chosenKeys.contains(each.key); });
  return result;
}

} // namespace dtc::lang
