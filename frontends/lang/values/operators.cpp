#include "frontends/lang/values/operators.h"

#include "support/nearest_name.h"

#include <cmath>

namespace dtc::lang {

using enum ast::Operator;

namespace {

constexpr int kMaxDepth = 200;

Error unsupported(ast::Operator op, const Value &a, const Value &b) {
  return Error("'{}' does not work between {} and {}", spellingOf(op), typeName(a), typeName(b));
}

bool isInteger(const Value &value) { return value.is<int64_t>() || value.is<bool>(); }

int64_t narrow(__int128 value) {
  if (value != static_cast<int64_t>(value))
    throw Error("the result does not fit in a 64-bit int");
  return static_cast<int64_t>(value);
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2)
      result = narrow(__int128{result} * base);
    if (exponent > 1)
      base = narrow(__int128{base} * base);
  }
  return result;
}

/// Empty where the result is a float or the operator does not apply.
std::optional<int64_t> applyToInts(ast::Operator op, int64_t a, int64_t b) {
  __int128 wide = a;
  if ((op == ShiftLeft || op == ShiftRight) && b < 0)
    throw Error("cannot shift by a negative count");
  switch (op) {
  case Add:
    return narrow(wide + b);
  case Subtract:
    return narrow(wide - b);
  case Multiply:
    return narrow(wide * b);
  case FloorDivide:
    return narrow(wide / b - (wide % b != 0 && (a < 0) != (b < 0)));
  case Modulo:
    return narrow((wide % b + b) % b);
  case Power:
    return b < 0 ? std::nullopt : std::optional(power(a, b));
  case BitAnd:
    return a & b;
  case BitOr:
    return a | b;
  case BitXor:
    return a ^ b;
  case ShiftLeft:
    return narrow(wide * (__int128{1} << std::min<int64_t>(b, 64)));
  case ShiftRight:
    return a >> std::min<int64_t>(b, 63);
  default:
    return std::nullopt;
  }
}

std::optional<double> applyToFloats(ast::Operator op, double a, double b) {
  auto modulo = [&] {
    double remainder = std::fmod(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  };
  switch (op) {
  case Add:
    return a + b;
  case Subtract:
    return a - b;
  case Multiply:
    return a * b;
  case Divide:
    return a / b;
  case FloorDivide:
    return std::round((a - modulo()) / b);
  case Modulo:
    return modulo();
  case Power:
    return std::pow(a, b);
  default:
    return std::nullopt;
  }
}

Value applyToNumbers(ast::Operator op, const Value &a, const Value &b) {
  double x = expectNumber(a, "an operand");
  double y = expectNumber(b, "an operand");
  if ((y == 0 && (op == Divide || op == FloorDivide || op == Modulo)) ||
      (op == Power && x == 0 && y < 0))
    throw Error("division by zero");
  if (isInteger(a) && isInteger(b)) {
    if (auto result = applyToInts(op, expectInt(a, "an operand"), expectInt(b, "an operand"))) {
      bool logical = a.is<bool>() && b.is<bool>() && (op == BitAnd || op == BitOr || op == BitXor);
      return logical ? Value(*result != 0) : Value(*result);
    }
  }
  if (std::optional<double> result = applyToFloats(op, x, y))
    return *result;
  throw unsupported(op, a, b);
}

template <typename Items>
Items repeat(Heap &heap, const Items &items, int64_t times) {
  Items result;
  for (int64_t i = 0; i < times && !items.empty(); ++i) {
    // The whole cost comes first, so that a huge result is refused before it is allocated.
    if (i == 0)
      heap.spend(llvm::SaturatingMultiply<size_t>(items.size(), times));
    result.insert(result.end(), items.begin(), items.end());
  }
  return result;
}

Value applyToContainers(Heap &heap, ast::Operator op, const Value &a, const Value &b) {
  if (op == Multiply && isInteger(a) && (b.is<Sequence>() || b.is<String>()))
    return applyToContainers(heap, op, b, a);
  if (const String *string = a.as<String>()) {
    if (op == Add && b.is<String>())
      return heap.string(string->text + b.as<String>()->text);
    if (op == Multiply && isInteger(b))
      return heap.string(repeat(heap, string->text, expectInt(b, "a count")));
  }
  if (const Sequence *sequence = a.as<Sequence>()) {
    if (op == Add && b.is<Sequence>()) {
      std::vector<Value> items = sequence->items;
      llvm::append_range(items, b.as<Sequence>()->items);
      return heap.sequence(std::move(items), sequence->isTuple);
    }
    if (op == Multiply && isInteger(b))
      return heap.sequence(repeat(heap, sequence->items, expectInt(b, "a count")),
                           sequence->isTuple);
  }
  throw unsupported(op, a, b);
}

void descend(Heap &heap, const Value &value, int depth) {
  const String *string = value.as<String>();
  heap.spend(string ? 1 + string->text.size() : 1);
  if (depth > kMaxDepth)
    throw Error("cannot compare values that are nested more than {} deep", kMaxDepth);
}

bool equalAt(Heap &heap, const Value &a, const Value &b, int depth) {
  descend(heap, a, depth);
  if (a.isNumber() && b.isNumber())
    return std::is_eq(compare(heap, a, b));
  auto equalItems = [&](const Value &x, const Value &y) { return equalAt(heap, x, y, depth + 1); };
  if (a.is<Sequence>() && b.is<Sequence>())
    return std::ranges::equal(a.as<Sequence>()->items, b.as<Sequence>()->items, equalItems);
  if (a.is<Dict>() && b.is<Dict>())
    return a.as<Dict>()->entries().size() == b.as<Dict>()->entries().size() &&
           llvm::all_of(a.as<Dict>()->entries(), [&](const Dict::Entry &entry) {
             const Value *other = b.as<Dict>()->find(entry.first);
             return other && equalItems(entry.second, *other);
           });
  if ((a.isTensor() && b.isNumber()) || (a.isNumber() && b.isTensor()))
    throw Error("a tensor's value is not known at compile time, so it cannot be looked for among "
                "numbers");
  return identical(a, b);
}

std::partial_ordering compareAt(Heap &heap, const Value &a, const Value &b, int depth) {
  descend(heap, a, depth);
  if (isInteger(a) && isInteger(b))
    return expectInt(a, "an operand") <=> expectInt(b, "an operand");
  if (a.isNumber() && b.isNumber())
    return expectNumber(a, "an operand") <=> expectNumber(b, "an operand");
  if (a.is<String>() && b.is<String>())
    return a.as<String>()->text <=> b.as<String>()->text;
  if (!a.is<Sequence>() || !b.is<Sequence>())
    throw Error("there is no order between {} and {}", typeName(a), typeName(b));
  const std::vector<Value> &left = a.as<Sequence>()->items;
  const std::vector<Value> &right = b.as<Sequence>()->items;
  for (auto [x, y] : llvm::zip(left, right))
    if (!equalAt(heap, x, y, depth + 1))
      return compareAt(heap, x, y, depth + 1);
  return left.size() <=> right.size();
}

bool contains(Heap &heap, const Value &container, const Value &item) {
  if (const Dict *dict = container.as<Dict>())
    return dict->find(item) != nullptr;
  if (const String *string = container.as<String>()) {
    heap.spend(string->text.size());
    return llvm::StringRef(string->text).contains(expectString(item, "the left side of 'in'"));
  }
  return llvm::any_of(expectSequence(container, "the right side of 'in'"),
                      [&](const Value &other) { return equal(heap, item, other); });
}

template <typename Items>
Items pick(const Items &items, const Slice &slice) {
  Slice::Range range = slice.resolve(std::ssize(items));
  Items result;
  result.reserve(range.count);
  for (int64_t i = 0; i < range.count; ++i)
    result.push_back(items[range.start + i * range.step]);
  return result;
}

Error missingKey(const Dict &dict, const Value &key) {
  std::vector<std::string> names;
  for (const Dict::Entry &entry : dict.entries())
    names.push_back(toText(entry.first));
  return Error("the dict has no key {}{}", repr(key), didYouMean(toText(key), names));
}

} // namespace

bool equal(Heap &heap, const Value &a, const Value &b) { return equalAt(heap, a, b, 0); }

std::partial_ordering compare(Heap &heap, const Value &a, const Value &b) {
  return compareAt(heap, a, b, 0);
}

Value applyBinary(Heap &heap, ast::Operator op, const Value &a, const Value &b) {
  switch (op) {
  case Equal:
  case NotEqual:
    return equal(heap, a, b) == (op == Equal);
  case Is:
  case IsNot:
    return identical(a, b) == (op == Is);
  case In:
  case NotIn:
    return contains(heap, b, a) == (op == In);
  case Less:
    return std::is_lt(compare(heap, a, b));
  case LessEqual:
    return std::is_lteq(compare(heap, a, b));
  case Greater:
    return std::is_gt(compare(heap, a, b));
  case GreaterEqual:
    return std::is_gteq(compare(heap, a, b));
  default:
    return a.isNumber() && b.isNumber() ? applyToNumbers(op, a, b)
                                        : applyToContainers(heap, op, a, b);
  }
}

Value applyUnary(ast::Operator op, const Value &operand) {
  if (const auto *real = operand.as<double>(); real && op != Invert)
    return op == Negate ? -*real : *real;
  if (!isInteger(operand))
    throw Error("unary '{}' does not work on {}", spellingOf(op), typeName(operand));
  int64_t integer = expectInt(operand, "an operand");
  return op == Negate ? narrow(-__int128{integer}) : op == Invert ? ~integer : integer;
}

bool isTruthy(const Value &value) {
  if (value.isNumber())
    return expectNumber(value, "a condition") != 0;
  if (const String *string = value.as<String>())
    return !string->text.empty();
  if (const Sequence *sequence = value.as<Sequence>())
    return !sequence->items.empty();
  if (const Dict *dict = value.as<Dict>())
    return !dict->entries().empty();
  return !value.is<None>();
}

Value getItem(Heap &heap, const Value &object, const Value &index) {
  if (const Dict *dict = object.as<Dict>()) {
    if (const Value *item = dict->find(index))
      return *item;
    throw missingKey(*dict, index);
  }
  const Slice *slice = index.as<Slice>();
  if (const String *string = object.as<String>()) {
    const std::string &text = string->text;
    return heap.string(
        slice ? pick(text, *slice)
              : text.substr(resolveIndex(expectInt(index, "an index"), std::ssize(text)), 1));
  }
  const Sequence *sequence = object.as<Sequence>();
  if (!sequence)
    throw wrongType("what is indexed", "a tensor, a list, a tuple, a dict or a string", object);
  if (slice)
    return heap.sequence(pick(sequence->items, *slice), sequence->isTuple);
  return sequence->items[resolveIndex(expectInt(index, "an index"), std::ssize(sequence->items))];
}

void setItem(Heap &heap, const Value &object, const Value &index, const Value &item) {
  if (Dict *dict = object.as<Dict>())
    return dict->set(index, item);
  if (object.isTensor())
    throw Error("a tensor cannot be changed in place; build a new one with where or cat");
  Sequence *list = object.as<Sequence>();
  if (!list || list->isTuple)
    throw wrongType("what is assigned into", "a list or a dict", object);
  std::vector<Value> &items = list->items;
  const Slice *slice = index.as<Slice>();
  if (!slice) {
    items[resolveIndex(expectInt(index, "an index"), std::ssize(items))] = item;
    return;
  }
  Slice::Range range = slice->resolve(std::ssize(items));
  if (range.step != 1)
    throw Error("a slice that is assigned to must have a step of 1");
  std::vector<Value> replacement = itemsOf(heap, item);
  heap.spend(items.size());
  auto first = items.begin() + range.start;
  items.insert(items.erase(first, first + range.count), replacement.begin(), replacement.end());
}

std::vector<Value> itemsOf(Heap &heap, const Value &iterable) {
  std::vector<Value> items;
  if (const Sequence *sequence = iterable.as<Sequence>()) {
    items = sequence->items;
  } else if (const Dict *dict = iterable.as<Dict>()) {
    llvm::append_range(items, llvm::make_first_range(dict->entries()));
  } else if (const String *string = iterable.as<String>()) {
    for (char character : string->text)
      items.emplace_back(heap.string({character}));
  } else {
    throw wrongType("what is looped over or unpacked", "a list, a tuple, a dict or a string",
                    iterable);
  }
  heap.spend(items.size());
  return items;
}

std::string formatField(const Value &value, std::string_view format) {
  if (format.empty())
    return toText(value);
  if (format == "!r")
    return repr(value);
  // Widths stay short, so that a field cannot ask for gigabytes of padding.
  constexpr size_t kMaxFormatLength = 7;
  try {
    std::string field = fmt::format("{{{}}}", format);
    if (format.starts_with(':') && format.size() <= kMaxFormatLength) {
      if (!value.isNumber())
        return fmt::format(fmt::runtime(field), toText(value));
      if (value.is<double>() || std::string_view("efg").find(format.back()) != std::string::npos)
        return fmt::format(fmt::runtime(field), expectNumber(value, "a field"));
      return fmt::format(fmt::runtime(field), expectInt(value, "a field"));
    }
  } catch (const fmt::format_error &error) {
    throw Error("cannot format {} with '{}': {}", repr(value), format, error.what());
  }
  throw Error("cannot format {} with '{}'", repr(value), format);
}

} // namespace dtc::lang
