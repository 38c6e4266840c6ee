#pragma once

#include "frontends/lang/values/heap.h"

namespace dtc::lang {

/// One value for each parameter, by Python's rules. Errors speak of the function `name`.
llvm::SmallVector<Value> bindArguments(Heap &heap, std::string_view name,
                                       llvm::ArrayRef<ast::Parameter> parameters,
                                       llvm::ArrayRef<std::optional<Value>> defaults,
                                       const Arguments &arguments);

/// Whether the parameter takes one argument, unlike `*args` and `**kwargs`.
inline bool isNamed(const ast::Parameter &parameter) {
  return parameter.kind == ast::Parameter::Kind::Plain ||
         parameter.kind == ast::Parameter::Kind::KeywordOnly;
}

} // namespace dtc::lang
