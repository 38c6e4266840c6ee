#include "frontends/lang/eval/arguments.h"

#include "support/nearest_name.h"

namespace dtc::lang {

using enum ast::Parameter::Kind;

llvm::SmallVector<Value> bindArguments(Heap &heap, std::string_view name,
                                       llvm::ArrayRef<ast::Parameter> parameters,
                                       llvm::ArrayRef<std::optional<Value>> defaults,
                                       const Arguments &arguments) {
  heap.spend(parameters.size() * (1 + arguments.keywords.size()) / 4);
  llvm::SmallVector<std::optional<Value>, 8> bound(parameters.size());
  llvm::ArrayRef<Value> positional = arguments.positional;
  Dict *otherKeywords = nullptr;
  for (auto [parameter, value] : llvm::zip(parameters, bound)) {
    if (parameter.kind == Plain && !positional.empty())
      value = positional.consume_front();
    else if (parameter.kind == Rest)
      value = heap.tuple(std::exchange(positional, {}).vec());
    else if (parameter.kind == KeywordRest)
      value = otherKeywords = heap.make<Dict>();
  }
  if (!positional.empty())
    throw Error("{} takes at most {} positional arguments, but got {}", name,
                arguments.positional.size() - positional.size(), arguments.positional.size());

  for (const auto &[keyword, value] : arguments.keywords) {
    const auto *parameter = llvm::find_if(parameters, [&](const ast::Parameter &candidate) {
      return isNamed(candidate) && candidate.name == keyword;
    });
    if (parameter != parameters.end()) {
      if (std::exchange(bound[parameter - parameters.begin()], value))
        throw Error("{} got two values for '{}'", name, keyword);
    } else if (otherKeywords) {
      otherKeywords->set(heap.string(std::string(keyword)), value);
    } else {
      std::vector<std::string> names;
      for (const ast::Parameter &candidate : parameters)
        names.push_back(candidate.name);
      throw Error("{} has no parameter '{}'{}", name, keyword, didYouMean(keyword, names));
    }
  }

  llvm::SmallVector<Value> values;
  for (auto [parameter, given, fallback] : llvm::zip(parameters, bound, defaults)) {
    const std::optional<Value> &value = given ? given : fallback;
    if (!value)
      throw Error("{} needs a value for '{}'", name, parameter.name);
    values.push_back(*value);
  }
  return values;
}

} // namespace dtc::lang
