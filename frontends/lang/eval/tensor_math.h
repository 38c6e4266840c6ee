// Operators and elementwise functions over any mix of tensors and numbers.
#pragma once

#include "frontends/lang/eval/interpreter.h"

namespace dtc::lang {

/// Of a tensor, a parameter or a buffer.
mlir::RankedTensorType typeOf(const Value &tensor);

/// A number or nested lists as a tensor; by default bool, i64 or f32.
graph::Tensor literalOf(Interpreter &interpreter, const Value &values, std::optional<DType> dtype);

/// Plain numbers give a plain number, and numbers of which some are known only at run time give
/// such a number. Otherwise the numbers take the type of the tensors.
Value mapValues(Interpreter &interpreter, graph::Function function, llvm::ArrayRef<Value> operands);

/// `value` with the type `type`, to whose shape it must broadcast.
mlir::Value conform(Interpreter &interpreter, const Value &value, mlir::Type type,
                    std::string_view what);

// Python's operators, on values of any kind.
Value evaluateBinary(Interpreter &interpreter, ast::Operator op, const Value &a, const Value &b);
Value evaluateUnary(Interpreter &interpreter, ast::Operator op, const Value &operand);
/// What a `for` loop visits; of a tensor, its rows.
std::vector<Value> iterate(Interpreter &interpreter, const Value &iterable);

} // namespace dtc::lang
