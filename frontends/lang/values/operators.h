// Python's operators on values that are known at compile time.
#pragma once

#include "frontends/lang/values/heap.h"

namespace dtc::lang {

/// Arithmetic, comparisons, `in` and `is`.
Value applyBinary(Heap &heap, ast::Operator op, const Value &a, const Value &b);
/// `-`, `+` and `~`.
Value applyUnary(ast::Operator op, const Value &operand);
bool equal(Heap &heap, const Value &a, const Value &b);
std::partial_ordering compare(Heap &heap, const Value &a, const Value &b);
bool isTruthy(const Value &value);

Value getItem(Heap &heap, const Value &object, const Value &index);
void setItem(Heap &heap, const Value &object, const Value &index, const Value &item);
/// The items of a list or a tuple, the keys of a dict or the characters of a string.
std::vector<Value> itemsOf(Heap &heap, const Value &iterable);
/// One field of an f-string; `format` is empty or such as "!r" or ":.2f".
std::string formatField(const Value &value, std::string_view format);

} // namespace dtc::lang
