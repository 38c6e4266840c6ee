#include "frontends/lang/eval/tensor_math.h"

#include "dialects/graph/functions.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/values/operators.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace dtc::lang {
namespace {

using graph::Number;
using Map = graph::Function;
using Op = ast::Operator;

constexpr size_t kMaxLiteralRank = 16;

/// In the order of promotion.
enum class Category : uint8_t { Bool, Integer, Float };

Category categoryOf(mlir::Type type) {
  if (mlir::isa<mlir::FloatType>(type))
    return Category::Float;
  return type.isInteger(1) ? Category::Bool : Category::Integer;
}

Category categoryOf(const Value &value) {
  if (value.isTensor())
    return categoryOf(typeOf(value).getElementType());
  if (value.is<double>())
    return Category::Float;
  return value.is<bool>() ? Category::Bool : Category::Integer;
}

Category highestCategory(llvm::ArrayRef<Value> values) {
  Category highest = Category::Bool;
  for (const Value &value : values)
    highest = std::max(highest, categoryOf(value));
  return highest;
}

mlir::Type typeFor(mlir::Builder &b, Category category, mlir::Type floatType) {
  if (category == Category::Float)
    return floatType;
  return b.getIntegerType(category == Category::Bool ? 1 : 64);
}

bool isAnyNumber(const Value &value) {
  return value.isNumber() || (value.is<Tensor>() && value.as<Tensor>()->isNumber);
}

Number numberOf(const Value &value, mlir::Type type) {
  mlir::Builder b(type.getContext());
  if (const auto *real = value.as<double>())
    return graph::apply(Map::Cast, {Number::ofReal(*real)}, b.getF64Type(), type);
  return graph::apply(Map::Cast, {Number::ofInteger(expectInt(value, "a number"))}, b.getI64Type(),
                      type);
}

/// The type in which numbers alone meet.
mlir::Type typeAmongNumbers(mlir::Builder &b, Map function, llvm::ArrayRef<Value> numbers) {
  graph::Signature signature = graph::infoOf(function).signature;
  mlir::Type type = typeFor(b, highestCategory(numbers), b.getF64Type());
  if (graph::accepts(signature, type))
    return type;
  if (type.isF64())
    throw Error("{} takes integers, not floats", graph::stringifyFunction(function).str());
  return signature == graph::Signature::Float ? mlir::Type(b.getF64Type()) : b.getI64Type();
}

Value mapPlainNumbers(mlir::Builder &b, Map function, llvm::ArrayRef<Value> operands) {
  if (function == Map::Select)
    return operands[isTruthy(operands[0]) ? 1 : 2];
  mlir::Type type = typeAmongNumbers(b, function, operands);
  bool compares = graph::infoOf(function).signature == graph::Signature::Comparison;
  mlir::Type resultType = compares ? b.getI1Type() : type;
  auto numbers = llvm::map_to_vector(operands, [&](const Value &x) { return numberOf(x, type); });
  Number result = graph::apply(function, numbers, type, resultType);
  if (resultType.isF64())
    return result.real;
  return resultType.isInteger(1) ? Value(result.integer != 0) : Value(result.integer);
}

/// The type in which tensors and numbers meet, if there are tensors among `operands`.
mlir::Type typeAmongTensors(Interpreter &interpreter, Map function,
                            llvm::ArrayRef<Value> operands) {
  graph::Builder &b = interpreter.trace().builder();
  llvm::SmallVector<graph::Tensor, 2> tensors;
  for (const Value &operand : operands)
    if (!isAnyNumber(operand))
      tensors.push_back(interpreter.tensor(operand, "an operand"));
  Category category = graph::infoOf(function).signature == graph::Signature::Float
                          ? Category::Float
                          : highestCategory(operands);
  mlir::Type type = tensors.empty() ? nullptr : graph::promotedType(tensors);
  if (!type || categoryOf(type) < category)
    return typeFor(b, category, b.getF32Type());
  // A number must not wrap around to fit a narrow integer type.
  for (const Value &operand : operands)
    if (const auto *integer = operand.as<int64_t>();
        integer && category == Category::Integer &&
        !llvm::isIntN(type.getIntOrFloatBitWidth(), *integer))
      return b.getI64Type();
  return type;
}

void flatten(Heap &heap, const Value &values, graph::DimsRef shape, std::vector<Value> &numbers) {
  heap.spend(1);
  if (shape.empty()) {
    expectNumber(values, "each element of a tensor's literal");
    numbers.push_back(values);
    return;
  }
  const Sequence *sequence = values.as<Sequence>();
  if (!sequence || std::ssize(sequence->items) != shape.front())
    throw wrongType("each row of this literal", fmt::format("a list of {}", shape.front()), values);
  for (const Value &item : sequence->items)
    flatten(heap, item, shape.drop_front(), numbers);
}

std::optional<Map> functionOf(Op op) {
  constexpr std::pair<Op, Map> kFunctions[] = {
      {Op::Add, Map::Add},      {Op::Subtract, Map::Sub},  {Op::Multiply, Map::Mul},
      {Op::Divide, Map::Div},   {Op::BitAnd, Map::And},    {Op::BitOr, Map::Or},
      {Op::BitXor, Map::Xor},   {Op::ShiftLeft, Map::Shl}, {Op::ShiftRight, Map::Shr},
      {Op::Equal, Map::Eq},     {Op::NotEqual, Map::Ne},   {Op::Less, Map::Lt},
      {Op::LessEqual, Map::Le}, {Op::Greater, Map::Gt},    {Op::GreaterEqual, Map::Ge}};
  for (auto [candidate, function] : kFunctions)
    if (candidate == op)
      return function;
  return std::nullopt;
}

} // namespace

mlir::RankedTensorType typeOf(const Value &tensor) {
  const State *state = tensor.as<State>();
  return state ? mlir::cast<mlir::RankedTensorType>(state->type)
               : graph::typeOf(tensor.as<Tensor>()->value);
}

graph::Tensor literalOf(Interpreter &interpreter, const Value &values, std::optional<DType> dtype) {
  graph::Dims shape;
  for (const Sequence *row = values.as<Sequence>(); row; row = row->items.front().as<Sequence>()) {
    if (row->items.empty() || shape.size() == kMaxLiteralRank)
      throw Error("a tensor's literal needs at least one element and at most {} dimensions",
                  kMaxLiteralRank);
    shape.push_back(std::ssize(row->items));
  }
  std::vector<Value> numbers;
  flatten(interpreter.heap, values, shape, numbers);
  graph::Builder &b = interpreter.builder();
  mlir::Type type = dtype ? graph::elementTypeOf(b.getContext(), *dtype)
                          : typeFor(b, highestCategory(numbers), b.getF32Type());
  graph::Array array(mlir::RankedTensorType::get(shape, type));
  for (auto [element, number] : llvm::zip(array.elements, numbers))
    element = numberOf(number, type);
  return graph::literal(b, array.toLiteral());
}

Value mapValues(Interpreter &interpreter, Map function, llvm::ArrayRef<Value> operands) {
  if (unsigned arity = graph::infoOf(function).arity; operands.size() != arity)
    throw Error("{} takes {} operand{}, but got {}", graph::stringifyFunction(function).str(),
                arity, arity == 1 ? "" : "s", operands.size());
  for (const Value &operand : operands)
    if (!operand.isNumber() && !operand.isTensor())
      throw wrongType("each operand", "a tensor or a number", operand);
  if (llvm::all_of(operands, std::mem_fn(&Value::isNumber)))
    return mapPlainNumbers(interpreter.trace().builder(), function, operands);

  graph::Builder &b = interpreter.builder();
  bool isNumber = llvm::all_of(operands, isAnyNumber);
  llvm::SmallVector<graph::Tensor, 3> tensors;
  if (function == Map::Select)
    tensors.push_back(interpreter.tensor(operands.consume_front(), "a condition"));
  mlir::Type type = isNumber ? typeAmongNumbers(b, function, operands)
                             : typeAmongTensors(interpreter, function, operands);
  for (const Value &operand : operands)
    tensors.push_back(operand.isNumber()
                          ? graph::constant(b, numberOf(operand, type), type)
                          : graph::convert(interpreter.tensor(operand, "an operand"), type));
  return Tensor{graph::map(function, tensors), isNumber};
}

mlir::Value conform(Interpreter &interpreter, const Value &value, mlir::Type type,
                    std::string_view what) {
  TensorSpec spec = graph::specOf(type);
  graph::Tensor tensor = value.isNumber() ? literalOf(interpreter, value, spec.dtype)
                                          : interpreter.tensor(value, what);
  try {
    return graph::broadcastTo(graph::convert(tensor, mlir::getElementTypeOrSelf(type)), spec.shape);
  } catch (const graph::ShapeError &) {
    throw Error("{} must stay {}, but it becomes {}", what, spec.str(), tensor.str());
  }
}

Value evaluateBinary(Interpreter &interpreter, Op op, const Value &a, const Value &b) {
  auto isOperand = [](const Value &value) { return value.isTensor() || value.isNumber(); };
  if (!(a.isTensor() || b.isTensor()) || !isOperand(a) || !isOperand(b))
    return applyBinary(interpreter.heap, op, a, b);
  if (std::optional<Map> function = functionOf(op)) {
    Tensor result = *mapValues(interpreter, *function, {a, b}).as<Tensor>();
    result.condition = conditionOf(interpreter.heap, op, a, b);
    return result;
  }
  switch (op) {
  case Op::FloorDivide:
    return interpreter.callPrelude("floor_divide", {a, b});
  case Op::Modulo:
    return interpreter.callPrelude("remainder", {a, b});
  case Op::Power:
    return interpreter.callPrelude("pow", {a, b});
  case Op::Matmul:
    return interpreter.callPrelude("matmul", {a, b});
  default:
    return applyBinary(interpreter.heap, op, a, b);
  }
}

Value evaluateUnary(Interpreter &interpreter, Op op, const Value &operand) {
  if (op == Op::Not)
    return !decide(operand);
  if (!operand.isTensor())
    return applyUnary(op, operand);
  if (op == Op::Plus)
    return operand;
  return mapValues(interpreter, op == Op::Negate ? Map::Neg : Map::Not, {operand});
}

std::vector<Value> iterate(Interpreter &interpreter, const Value &iterable) {
  return itemsOf(interpreter.heap,
                 iterable.isTensor() ? interpreter.callPrelude("unbind", {iterable}) : iterable);
}

} // namespace dtc::lang
