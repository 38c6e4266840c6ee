// The values that model code computes with at compile time.
#pragma once

#include "frontends/lang/hyperparameter.h"
#include "frontends/lang/syntax/ast.h"
#include "support/tensor_spec.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/StringMap.h"

#include <functional>
#include <unordered_map>

namespace dtc::lang {

/// Model code is wrong. The interpreter adds the place and turns it into an InputError.
class Error : public std::runtime_error {
public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

class Interpreter;
struct String;
struct Sequence;
struct Dict;
struct Slice;
struct Function;
struct Builtin;
struct Method;
struct File;
struct Module;
struct State;
struct Condition;

using ast::Ellipsis;
using ast::None;

/// A value of the graph that is being built.
struct Tensor {
  mlir::Value value;
  /// A number that is known only at run time, such as a rate. It is f64 among numbers, and takes
  /// the type of a float tensor that it meets.
  bool isNumber = false;
  /// Set if the value is exactly this hyperparameter.
  Hyperparameter *hyperparameter = nullptr;
  /// Set if the value compares a hyperparameter with a constant.
  const Condition *condition = nullptr;
};

/// Cheap to copy: objects belong to a Heap and are shared, as in Python.
class Value {
public:
  using Variant =
      std::variant<None, Ellipsis, bool, int64_t, double, DType, Tensor, String *, Sequence *,
                   Dict *, Slice *, Function *, Builtin *, Method *, File *, Module *, State *>;

  Value() = default;
  template <typename T>
    requires std::is_constructible_v<Variant, T>
  Value(T value) : variant(value) {}

  template <typename T>
  bool is() const {
    return as<T>() != nullptr;
  }
  /// The immediate value or the object of type T, or null.
  template <typename T>
  auto as() const {
    if constexpr (std::is_constructible_v<Variant, std::in_place_type_t<T>>) {
      return std::get_if<T>(&variant);
    } else {
      T *const *object = std::get_if<T *>(&variant);
      return object ? *object : nullptr;
    }
  }
  /// A bool, an int or a float.
  bool isNumber() const { return is<bool>() || is<int64_t>() || is<double>(); }
  /// Parameters and buffers are tensors too.
  bool isTensor() const { return is<Tensor>() || is<State>(); }

  Variant variant;
};

struct Object {
  virtual ~Object() = default;
};

struct String : Object {
  std::string text;
};

/// A list or a tuple.
struct Sequence : Object {
  std::vector<Value> items;
  bool isTuple = false;
};

/// Keeps its entries in the order of insertion.
struct Dict : Object {
  using Entry = std::pair<Value, Value>;

  const Value *find(const Value &key) const;
  void set(const Value &key, const Value &value);
  void erase(const Value &key);
  const std::vector<Entry> &entries() const { return ordered; }

private:
  std::vector<Entry> ordered;
  /// By a text that equal keys share.
  std::unordered_map<std::string, size_t> positions;
};

struct Slice : Object {
  Value start, stop, step;

  struct Range {
    int64_t start, step, count;
  };
  /// The positions that the slice picks from `size` items.
  Range resolve(int64_t size) const;
};

/// Variables, in the order of their first assignment.
struct Scope : Object {
  struct Variable {
    /// Lives as long as the interpreter.
    std::string_view name;
    Value value;
    /// In a module, a helper that names nothing that has a better name; in a file, an import. One
    /// assignment that is not temporary ends that.
    bool isTemporary = false;
  };

  /// Looks in this scope alone.
  const Value *find(std::string_view name) const;
  /// Looks in the enclosing scopes too.
  const Value *lookUp(std::string_view name) const;
  void set(std::string_view name, const Value &value, bool isTemporary = false);
  const std::vector<Variable> &variables() const { return ordered; }
  std::vector<std::string> names() const;

  Scope *parent = nullptr;
  /// The module whose body this is or lies in, if any.
  Module *module = nullptr;

private:
  std::optional<size_t> positionOf(std::string_view name) const;

  std::vector<Variable> ordered;
  /// Empty while a linear search is quicker.
  llvm::StringMap<size_t> positions;
};

/// What `def`, `lambda`, `module`, `optimizer` and `schedule` make.
struct Function : Object {
  /// Lives as long as the interpreter.
  std::string_view name;
  const ast::Definition *definition = nullptr;
  Scope *closure = nullptr;
  /// One for each parameter.
  std::vector<std::optional<Value>> defaults;
};

/// A function written in C++. It gets one value for each parameter, None for those left out.
struct Builtin : Object {
  using Body = std::function<Value(Interpreter &, llvm::ArrayRef<Value>)>;

  std::string name;
  std::vector<ast::Parameter> parameters;
  std::vector<std::optional<Value>> defaults;
  Body body;
};

/// `receiver.function`, which passes the receiver first.
struct Method : Object {
  Value function;
  Value receiver;
};

/// The top-level variables of a file.
struct File : Scope {
  std::string name;
};

/// An instance of a `module` block, whose arguments and variables are its attributes.
struct Module : Scope {
  std::string_view className() const { return type->name; }

  const Function *type = nullptr;
  /// Once its body has run, it gains no attributes.
  bool isBuilt = false;
  /// Such as "blocks.3.mlp", and empty for the model itself. Absent until the model is complete.
  std::optional<std::string> path;
};

/// A parameter or a buffer.
struct State : Object {
  enum class Kind : uint8_t { Parameter, FrozenParameter, Buffer, Carried };

  bool isParameter() const { return kind == Kind::Parameter || kind == Kind::FrozenParameter; }

  Kind kind = Kind::Parameter;
  /// A value of the Setup.
  mlir::Value initial;
  /// What code sees. That of carried state gains the batch's rows once a forward pass begins.
  mlir::Type type;
  /// Its name and then its aliases; empty until the model is complete.
  std::vector<std::string> names;
};

/// `hyperparameter comparison bound`.
struct Condition : Object {
  Hyperparameter *hyperparameter = nullptr;
  Comparison comparison = Comparison::Equal;
  double bound = 0;
};

struct Arguments {
  llvm::SmallVector<Value, 4> positional;
  llvm::SmallVector<std::pair<std::string_view, Value>, 2> keywords;
};

/// "int", "list", "Tensor", a module's class and so on.
std::string typeName(const Value &value);
/// Python's `repr`, cut short if very long. A tensor shows its type: "f32[2,3]".
std::string repr(const Value &value);
/// Python's `str`.
std::string toText(const Value &value);
/// The error "WHAT must be KIND, but it is VALUE".
Error wrongType(std::string_view what, std::string_view kind, const Value &value);

// Each throws, speaking of `what`, if the value is of another type.
int64_t expectInt(const Value &value, std::string_view what);
double expectNumber(const Value &value, std::string_view what);
const std::string &expectString(const Value &value, std::string_view what);
const std::vector<Value> &expectSequence(const Value &value, std::string_view what);
llvm::SmallVector<int64_t> expectInts(const Value &value, std::string_view what);
/// The built-in `bool` serves as a dtype.
DType expectDType(const Value &value, std::string_view what);

/// Python's `is`, with numbers and strings identical when they are equal.
bool identical(const Value &a, const Value &b);
/// Counts a negative index from the end, and throws if it is out of range.
int64_t resolveIndex(int64_t index, int64_t size);

} // namespace dtc::lang
