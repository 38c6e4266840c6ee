#include "frontends/lang/library.h"

#include "frontends/lang/eval/interpreter.h"

namespace dtc::lang {
namespace {

constexpr int kMaxResultDepth = 16;

Value toValue(Heap &heap, const Datum &datum) {
  return std::visit(
      [&]<typename T>(const T &value) -> Value {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return {};
        } else if constexpr (std::is_same_v<T, std::string>) {
          return heap.string(value);
        } else if constexpr (std::is_same_v<T, mlir::Value>) {
          return Tensor{value};
        } else if constexpr (std::is_same_v<T, Datum::List>) {
          std::vector<Value> items;
          items.reserve(value.size());
          for (const Datum &item : value)
            items.push_back(toValue(heap, item));
          return heap.list(std::move(items));
        } else {
          return value;
        }
      },
      datum.value);
}

Datum toDatum(Interpreter &interpreter, const Value &value, int depth) {
  if (value.is<None>())
    return {};
  if (const auto *flag = value.as<bool>())
    return {*flag};
  if (const auto *integer = value.as<int64_t>())
    return {*integer};
  if (const auto *real = value.as<double>())
    return {*real};
  if (const String *string = value.as<String>())
    return {string->text};
  if (value.isTensor())
    return {interpreter.tensor(value, "the result").value()};
  if (value.is<DType>() || identical(value, DType::Bool))
    return {expectDType(value, "the result")};
  if (!value.is<Sequence>() || depth == kMaxResultDepth)
    throw wrongType("the result", "made of tensors, numbers, strings, dtypes and lists", value);
  Datum::List items;
  for (const Value &item : value.as<Sequence>()->items)
    items.push_back(toDatum(interpreter, item, depth + 1));
  return {std::move(items)};
}

} // namespace

Library::Library(mlir::MLIRContext &context)
    : interpreter(std::make_unique<Interpreter>(context)) {}

Library::~Library() = default;

std::vector<std::string> Library::filesIn(const std::string &folder) const {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto &entry : std::filesystem::directory_iterator(libraryFolder() / folder, error))
    if (entry.path().extension() == ".dt")
      names.push_back(folder + "." + entry.path().stem().string());
  llvm::sort(names);
  return names;
}

std::vector<std::string> Library::functionsOf(const std::string &file) {
  std::vector<std::string> names;
  interpreter->run(file, [&] {
    for (const Scope::Variable &variable : interpreter->import(file).variables())
      if (!variable.isTemporary && (variable.value.is<Function>() || variable.value.is<Builtin>()))
        names.emplace_back(variable.name);
  });
  return names;
}

Datum Library::call(graph::Builder &b, const LibraryCall &call) {
  Trace trace(Trace::Kind::Call, interpreter->setup, b, call.randomKey, call.training);
  Datum result;
  try {
    interpreter->run(trace, "", [&] {
      Arguments arguments;
      for (const Datum &datum : call.positional)
        arguments.positional.push_back(toValue(interpreter->heap, datum));
      for (const auto &[name, datum] : call.keywords)
        arguments.keywords.emplace_back(name, toValue(interpreter->heap, datum));
      Value function = interpreter->attribute(&interpreter->import(call.file), call.function);
      result = toDatum(*interpreter, interpreter->call(function, arguments), 0);
    });
  } catch (const InputError &error) {
    throw CallError(error.what());
  }
  return result;
}

} // namespace dtc::lang
