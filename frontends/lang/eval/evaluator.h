// The meaning of statements and expressions.
#pragma once

#include "frontends/lang/eval/interpreter.h"

namespace dtc::lang {

/// Runs the body of a file, a module or a function, and gives what it returns.
Value execute(Interpreter &interpreter, Scope &scope, const ast::Block &body);

/// Runs the body of an optimizer, completes the trace's slots that it declares, and gives the new
/// value of its first parameter: a tensor, or a dict of tensors in their first order.
Value executeOptimizer(Interpreter &interpreter, Scope &scope, const ast::Definition &definition);

} // namespace dtc::lang
