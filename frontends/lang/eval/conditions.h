// Compile-time decisions. One that looks at a hyperparameter leaves a guard on it, so that the
// runtime accepts only the values that lead to the same program.
#pragma once

#include "frontends/lang/values/heap.h"

namespace dtc::lang {

/// Null unless `a op b` compares a hyperparameter with a plain number.
const Condition *conditionOf(Heap &heap, ast::Operator op, const Value &a, const Value &b);

/// The truth of `value`, as `if` sees it.
bool decide(const Value &value);

/// The present value of a plain number or of a hyperparameter, which then cannot change without a
/// recompile. `what` names it in an error.
double fixNumber(const Value &value, std::string_view what);

/// Makes `message` the reason why any value that fails the condition is wrong. Throws an InputError
/// about the recipe's key if the present value does.
void require(const Condition &condition, const std::string &message);

} // namespace dtc::lang
