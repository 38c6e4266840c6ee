#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/values/operators.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace dtc::lang {
namespace {

Value length(Interpreter &, Operands x) {
  if (x[0].isTensor() && typeOf(x[0]).getRank() > 0)
    return typeOf(x[0]).getDimSize(0);
  if (const String *string = x[0].as<String>())
    return std::ssize(string->text);
  if (const Dict *dict = x[0].as<Dict>())
    return std::ssize(dict->entries());
  if (const Sequence *sequence = x[0].as<Sequence>())
    return std::ssize(sequence->items);
  throw wrongType("len's argument", "a list, a tuple, a dict, a string or a tensor with rows",
                  x[0]);
}

Value range(Interpreter &in, Operands x) {
  bool hasStart = !x[1].is<None>();
  __int128 start = hasStart ? expectInt(x[0], "range's start") : 0;
  __int128 stop = expectInt(x[hasStart], "range's end");
  __int128 step = x[2].is<None>() ? 1 : expectInt(x[2], "range's step");
  if (step == 0)
    throw Error("range's step must not be 0");
  __int128 count = std::max<__int128>(0, (stop - start + step - (step > 0 ? 1 : -1)) / step);
  in.heap.spend(static_cast<size_t>(count));
  Sequence *list = in.heap.list({});
  for (__int128 i = 0; i < count; ++i)
    list->items.emplace_back(static_cast<int64_t>(start + i * step));
  return list;
}

Value enumerate(Interpreter &in, Operands x) {
  std::vector<Value> items = iterate(in, x[0]);
  Value index = x[1].is<None>() ? 0 : expectInt(x[1], "enumerate's start");
  for (Value &item : items) {
    item = in.heap.tuple({index, item});
    index = applyBinary(in.heap, ast::Operator::Add, index, int64_t{1});
  }
  return in.heap.list(std::move(items));
}

Value zip(Interpreter &in, Operands x) {
  std::vector<std::vector<Value>> columns;
  for (const Value &iterable : x[0].as<Sequence>()->items)
    columns.push_back(iterate(in, iterable));
  auto size = &std::vector<Value>::size;
  size_t rows = columns.empty() ? 0 : std::ranges::min_element(columns, {}, size)->size();
  if (decide(x[1]) && llvm::any_of(columns, [&](auto &column) { return column.size() != rows; }))
    throw Error("zip's arguments differ in length");
  Sequence *list = in.heap.list({});
  for (size_t row = 0; row < rows; ++row) {
    Sequence *tuple = in.heap.tuple({});
    for (const std::vector<Value> &column : columns)
      tuple->items.push_back(column[row]);
    list->items.emplace_back(tuple);
  }
  return list;
}

Value sorted(Interpreter &in, Operands x) {
  auto precedes = [&, descends = decide(x[2])](const Value &a, const Value &b) {
    std::partial_ordering order = compare(in.heap, a, b);
    if (order == std::partial_ordering::unordered)
      throw Error("cannot sort NaN");
    return descends ? std::is_gt(order) : std::is_lt(order);
  };
  // Equal keys stay in the order of insertion.
  std::multimap<Value, Value, decltype(precedes)> keyed(precedes);
  for (const Value &item : iterate(in, x[0]))
    keyed.emplace(x[1].is<None>() ? item : in.call(x[1], {{item}}), item);
  auto items = llvm::make_second_range(keyed);
  return in.heap.list({items.begin(), items.end()});
}

bool isInstance(const Value &value, const Value &type) {
  if (const Function *function = type.as<Function>();
      function && function->definition->kind == ast::Definition::Kind::Module)
    return value.is<Module>() && value.as<Module>()->type == function;
  const Builtin *builtin = type.as<Builtin>();
  if (!builtin)
    throw wrongType("isinstance's second argument", "a type or a tuple of types", type);
  if (value.is<Module>())
    return builtin->name == "Module";
  return builtin->name == typeName(value) || (builtin->name == "int" && value.is<bool>()) ||
         (builtin->name == "Tensor" && value.isTensor());
}

Value variablesOf(Interpreter &in, Operands x) {
  const Scope *scope = x[0].is<File>() ? static_cast<Scope *>(x[0].as<File>()) : x[0].as<Module>();
  if (!scope)
    throw wrongType("vars's argument", "a module or a file", x[0]);
  auto *dict = in.heap.make<Dict>();
  for (const Scope::Variable &variable : scope->variables())
    dict->set(in.heap.string(std::string(variable.name)), variable.value);
  return dict;
}

/// A number that is known only at run time stays one, in 64 bits.
Value convertTensor(Interpreter &in, const Value &value, DType ofTensor, DType ofNumber) {
  bool isNumber = value.is<Tensor>() && value.as<Tensor>()->isNumber;
  graph::Tensor x = in.tensor(value, "the argument");
  mlir::Type type = graph::elementTypeOf(x.type().getContext(), isNumber ? ofNumber : ofTensor);
  return Tensor{graph::convert(x, type), isNumber};
}

Value toInt(Interpreter &in, Operands x) {
  if (x[0].isTensor())
    return convertTensor(in, x[0], DType::I32, DType::I64);
  if (const String *string = x[0].as<String>()) {
    int64_t integer = 0;
    if (llvm::StringRef(string->text).trim().getAsInteger(10, integer))
      throw Error("{} is not an int", repr(x[0]));
    return integer;
  }
  const auto *real = x[0].as<double>();
  if (real && (std::isnan(*real) || *real < -0x1p63 || *real >= 0x1p63))
    throw Error("{} does not fit in a 64-bit int", repr(x[0]));
  return real ? static_cast<int64_t>(*real) : expectInt(x[0], "int's argument");
}

Value toFloat(Interpreter &in, Operands x) {
  if (x[0].isTensor())
    return convertTensor(in, x[0], DType::F32, DType::F64);
  const String *string = x[0].as<String>();
  if (!string)
    return expectNumber(x[0], "float's argument");
  double real = 0;
  if (llvm::StringRef(string->text).trim().getAsDouble(real))
    throw Error("{} is not a float", repr(x[0]));
  return real;
}

void defineCollections(Heap &heap, Scope &scope) {
  define(heap, scope, "len(x)", length);
  define(heap, scope, "range(start, stop?, step?)", range);
  define(heap, scope, "enumerate(iterable, start?)", enumerate);
  define(heap, scope, "zip(*iterables, strict?)", zip);
  define(heap, scope, "sorted(iterable, key?, reverse?)", sorted);
  define(heap, scope, "reversed(iterable)", [](Interpreter &in, Operands x) -> Value {
    std::vector<Value> items = iterate(in, x[0]);
    return in.heap.list({items.rbegin(), items.rend()});
  });
  for (bool isTuple : {false, true})
    define(heap, scope, isTuple ? "tuple(iterable?)" : "list(iterable?)",
           [isTuple](Interpreter &in, Operands x) -> Value {
             return in.heap.sequence(x[0].is<None>() ? std::vector<Value>() : iterate(in, x[0]),
                                     isTuple);
           });
  define(heap, scope, "dict(_source?, **entries)", [](Interpreter &in, Operands x) -> Value {
    auto *dict = in.heap.make<Dict>();
    for (const Value &source : x)
      if (!source.is<None>())
        updateDict(in, *dict, source);
    return dict;
  });
  define(heap, scope, "slice(*bounds)", [](Interpreter &in, Operands x) -> Value {
    const std::vector<Value> &bounds = x[0].as<Sequence>()->items;
    if (bounds.empty() || bounds.size() > 3)
      throw Error("slice takes 1 to 3 arguments, but got {}", bounds.size());
    auto *slice = in.heap.make<Slice>();
    slice->start = bounds.size() > 1 ? bounds[0] : Value();
    slice->stop = bounds[bounds.size() > 1];
    slice->step = bounds.size() > 2 ? bounds[2] : Value();
    return slice;
  });
}

void defineReflection(Heap &heap, Scope &scope) {
  define(heap, scope, "isinstance(x, type)", [](Interpreter &in, Operands x) -> Value {
    const Sequence *types = x[1].as<Sequence>();
    in.heap.spend(types ? types->items.size() : 0);
    return llvm::any_of(types ? Operands(types->items) : x.drop_front(),
                        [&](const Value &type) { return isInstance(x[0], type); });
  });
  define(heap, scope, "getattr(x, name, *default)", [](Interpreter &in, Operands x) {
    const std::string &name = expectString(x[1], "an attribute's name");
    const std::vector<Value> &fallback = x[2].as<Sequence>()->items;
    return fallback.empty() ? in.attribute(x[0], name)
                            : in.findAttribute(x[0], name).value_or(fallback.front());
  });
  define(heap, scope, "hasattr(x, name)", [](Interpreter &in, Operands x) -> Value {
    return in.findAttribute(x[0], expectString(x[1], "an attribute's name")).has_value();
  });
  define(heap, scope, "setattr(x, name, value)", [](Interpreter &in, Operands x) {
    in.setAttribute(x[0], expectString(x[1], "an attribute's name"), x[2]);
    return Value();
  });
  define(heap, scope, "vars(x)", variablesOf);
  define(heap, scope, "renamed(definition, name)", [](Interpreter &in, Operands x) -> Value {
    if (!x[0].is<Function>())
      throw wrongType("what is renamed", "a function or a module's class", x[0]);
    auto *copy = in.heap.make<Function>();
    *copy = *x[0].as<Function>();
    copy->name = expectString(x[1], "the name");
    return copy;
  });
  for (const char *signature : {"Tensor(*arguments)", "Module(*arguments)"})
    define(heap, scope, signature, [](Interpreter &, Operands) -> Value {
      throw Error("this type serves only isinstance; see tensor(values) and 'module Name():'");
    });
}

} // namespace

void define(Heap &heap, Scope &scope, llvm::StringRef signature, Builtin::Body body) {
  using enum ast::Parameter::Kind;
  auto [name, list] = signature.drop_back().split('(');
  auto *builtin = heap.make<Builtin>();
  builtin->name = name;
  builtin->body = std::move(body);
  ast::Parameter::Kind named = Plain;
  for (llvm::StringRef parameter : llvm::split(list, ", ")) {
    ast::Parameter::Kind kind = named;
    if (parameter.consume_front("**")) {
      kind = KeywordRest;
    } else if (parameter.consume_front("*")) {
      kind = Rest;
      named = KeywordOnly;
    }
    builtin->defaults.push_back(parameter.consume_back("?") ? std::optional(Value())
                                                            : std::nullopt);
    builtin->parameters.push_back({parameter.str(), kind});
  }
  scope.set(builtin->name, builtin);
}

void updateDict(Interpreter &interpreter, Dict &dict, const Value &source) {
  if (const Dict *other = source.as<Dict>()) {
    interpreter.heap.spend(other->entries().size());
    for (const Dict::Entry &entry : std::vector(other->entries()))
      dict.set(entry.first, entry.second);
    return;
  }
  for (const Value &item : iterate(interpreter, source)) {
    const Sequence *pair = item.as<Sequence>();
    if (!pair || pair->items.size() != 2)
      throw wrongType("each entry of a dict", "a pair", item);
    dict.set(pair->items[0], pair->items[1]);
  }
}

void defineConversions(Heap &heap, Scope &scope) {
  define(heap, scope, "int(x)", toInt);
  define(heap, scope, "float(x)", toFloat);
  define(heap, scope, "bool(x)", [](Interpreter &in, Operands x) {
    return x[0].isTensor() ? convertTensor(in, x[0], DType::Bool, DType::Bool) : isTruthy(x[0]);
  });
}

void definePythonFunctions(Heap &heap, Scope &scope) {
  defineCollections(heap, scope);
  defineReflection(heap, scope);
  defineConversions(heap, scope);
  define(heap, scope, "str(x)",
         [](Interpreter &in, Operands x) -> Value { return in.heap.string(toText(x[0])); });
  define(heap, scope, "repr(x)",
         [](Interpreter &in, Operands x) -> Value { return in.heap.string(repr(x[0])); });
}

} // namespace dtc::lang
