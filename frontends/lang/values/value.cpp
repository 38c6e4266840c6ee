#include "frontends/lang/values/value.h"

#include "dialects/graph/tensor.h"

#include <cmath>

namespace dtc::lang {
namespace {

constexpr size_t kMaxLinearSearch = 12;
constexpr size_t kMaxReprLength = 2000;
constexpr size_t kMaxKeyLength = 1000;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

std::string reprOfFloat(double value) {
  std::string digits = fmt::format("{}", value);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

/// Stops at the length limit, which also ends the descent into a list that holds itself.
void appendRepr(const Value &value, std::string &out) {
  auto appendItems = [&](const auto &items, auto appendItem) {
    for (size_t i = 0; i < items.size() && out.size() < kMaxReprLength; ++i) {
      out += i ? ", " : "";
      appendItem(items[i]);
    }
  };
  std::visit(Overloaded{
                 [&](None) { out += "None"; },
                 [&](Ellipsis) { out += "..."; },
                 [&](bool flag) { out += flag ? "True" : "False"; },
                 [&](int64_t integer) { out += std::to_string(integer); },
                 [&](double real) { out += reprOfFloat(real); },
                 [&](DType dtype) { out += nameOf(dtype); },
                 [&](const Tensor &tensor) { out += graph::specOf(tensor.value.getType()).str(); },
                 [&](State *state) { out += graph::specOf(state->type).str(); },
                 [&](String *string) { out += "'" + string->text.substr(0, kMaxReprLength) + "'"; },
                 [&](Sequence *sequence) {
                   out += sequence->isTuple ? "(" : "[";
                   appendItems(sequence->items, [&](const Value &item) { appendRepr(item, out); });
                   out += !sequence->isTuple ? "]" : sequence->items.size() == 1 ? ",)" : ")";
                 },
                 [&](Dict *dict) {
                   out += "{";
                   appendItems(dict->entries(), [&](const Dict::Entry &entry) {
                     appendRepr(entry.first, out);
                     out += ": ";
                     appendRepr(entry.second, out);
                   });
                   out += "}";
                 },
                 [&](Function *function) { out += function->name; },
                 [&](Builtin *builtin) { out += builtin->name; },
                 [&](Method *method) { appendRepr(method->function, out); },
                 [&](File *file) { out += file->name; },
                 [&](Module *module) { out += fmt::format("{}(...)", module->className()); },
                 [&](Slice *) { out += "slice(...)"; },
             },
             value.variant);
}

bool isBuiltinBool(const Value &value) {
  const Builtin *builtin = value.as<Builtin>();
  return builtin && builtin->name == "bool";
}

void appendKey(const Value &key, std::string &out) {
  const double *real = key.as<double>();
  if (out.size() > kMaxKeyLength)
    throw Error("this key is too long for a dict");
  if (const Sequence *sequence = key.as<Sequence>(); sequence && sequence->isTuple) {
    out += '(';
    for (const Value &item : sequence->items)
      appendKey(item, out);
    out += ')';
  } else if (const String *string = key.as<String>()) {
    out += fmt::format("'{} {}", string->text.size(), string->text.substr(0, kMaxKeyLength));
    if (string->text.size() > kMaxKeyLength)
      throw Error("this key is too long for a dict");
  } else if (real && *real == std::floor(*real) && std::abs(*real) < 0x1p63) {
    out += std::to_string(static_cast<int64_t>(*real));
  } else if (key.is<bool>()) {
    out += std::to_string(expectInt(key, "a key"));
  } else if (key.isNumber() || key.is<None>() || key.is<DType>() || isBuiltinBool(key)) {
    out += repr(key);
  } else {
    throw wrongType("a dict's key", "a number, a string, a dtype or a tuple", key);
  }
  out += ',';
}

std::string keyText(const Value &key) {
  std::string text;
  appendKey(key, text);
  return text;
}

} // namespace

const Value *Dict::find(const Value &key) const {
  auto entry = positions.find(keyText(key));
  return entry == positions.end() ? nullptr : &ordered[entry->second].second;
}

void Dict::set(const Value &key, const Value &value) {
  auto [entry, isNew] = positions.try_emplace(keyText(key), ordered.size());
  if (isNew)
    ordered.emplace_back(key, value);
  else
    ordered[entry->second].second = value;
}

void Dict::erase(const Value &key) {
  auto entry = positions.extract(keyText(key));
  if (!entry)
    return;
  ordered.erase(ordered.begin() + static_cast<ptrdiff_t>(entry.mapped()));
  for (auto &[text, position] : positions)
    position -= position > entry.mapped();
}

Slice::Range Slice::resolve(int64_t size) const {
  int64_t stride = step.is<None>() ? 1 : expectInt(step, "a slice's step");
  if (stride == 0)
    throw Error("a slice's step must not be 0");
  stride = std::clamp(stride, -size - 1, size + 1);
  int64_t lowest = stride > 0 ? 0 : -1;
  int64_t highest = lowest + size;
  auto bound = [&](const Value &value, int64_t absent) {
    if (value.is<None>())
      return absent;
    int64_t index = expectInt(value, "a slice's bound");
    return std::clamp(index < 0 ? index + size : index, lowest, highest);
  };
  int64_t first = bound(start, stride > 0 ? lowest : highest);
  int64_t last = bound(stop, stride > 0 ? highest : lowest);
  int64_t distance = std::max<int64_t>(0, stride > 0 ? last - first : first - last);
  return {first, stride, llvm::divideCeilSigned(distance, std::abs(stride))};
}

std::optional<size_t> Scope::positionOf(std::string_view name) const {
  if (!positions.empty()) {
    auto entry = positions.find(name);
    return entry == positions.end() ? std::nullopt : std::optional(entry->second);
  }
  auto variable = std::ranges::find(ordered, name, &Variable::name);
  return variable == ordered.end() ? std::nullopt
                                   : std::optional<size_t>(variable - ordered.begin());
}

const Value *Scope::find(std::string_view name) const {
  std::optional<size_t> position = positionOf(name);
  return position ? &ordered[*position].value : nullptr;
}

const Value *Scope::lookUp(std::string_view name) const {
  for (const Scope *scope = this; scope; scope = scope->parent)
    if (const Value *value = scope->find(name))
      return value;
  return nullptr;
}

void Scope::set(std::string_view name, const Value &value, bool isTemporary) {
  if (std::optional<size_t> position = positionOf(name)) {
    Variable &variable = ordered[*position];
    if (module != this || isTemporary || !variable.isTemporary) {
      variable.value = value;
      variable.isTemporary &= isTemporary;
      return;
    }
    // An argument that becomes an attribute, as `bias` does, takes its place in the order now.
    ordered.erase(ordered.begin() + static_cast<ptrdiff_t>(*position));
    positions.clear();
  }
  ordered.push_back({name, value, isTemporary});
  if (ordered.size() > kMaxLinearSearch)
    for (size_t i = positions.size(); i < ordered.size(); ++i)
      positions[ordered[i].name] = i;
}

std::vector<std::string> Scope::names() const {
  std::vector<std::string> result;
  result.reserve(ordered.size());
  for (const Variable &variable : ordered)
    result.emplace_back(variable.name);
  return result;
}

std::string typeName(const Value &value) {
  return std::visit<std::string>(
      Overloaded{
          [](None) { return "NoneType"; },
          [](Ellipsis) { return "ellipsis"; },
          [](bool) { return "bool"; },
          [](int64_t) { return "int"; },
          [](double) { return "float"; },
          [](DType) { return "dtype"; },
          [](const Tensor &) { return "Tensor"; },
          [](State *state) {
            return state->isParameter()                 ? "Parameter"
                   : state->kind == State::Kind::Buffer ? "Buffer"
                                                        : "Carried";
          },
          [](String *) { return "str"; },
          [](Sequence *sequence) { return sequence->isTuple ? "tuple" : "list"; },
          [](Dict *) { return "dict"; },
          [](Slice *) { return "slice"; },
          [](Function *) { return "function"; },
          [](Builtin *) { return "function"; },
          [](Method *) { return "method"; },
          [](File *) { return "file"; },
          [](Module *module) { return std::string(module->className()); },
      },
      value.variant);
}

std::string repr(const Value &value) {
  std::string text;
  appendRepr(value, text);
  return text.size() < kMaxReprLength ? text : text.substr(0, kMaxReprLength / 10) + "...";
}

std::string toText(const Value &value) {
  const String *string = value.as<String>();
  return string ? string->text : repr(value);
}

Error wrongType(std::string_view what, std::string_view kind, const Value &value) {
  if (value.is<None>())
    return Error("{} must be {}, but it is None", what, kind);
  if (const Module *module = value.as<Module>())
    return Error("{} must be {}, but it is a module of class {}", what, kind, module->className());
  return Error("{} must be {}, but it is the {} {}", what, kind, typeName(value), repr(value));
}

int64_t expectInt(const Value &value, std::string_view what) {
  if (const auto *integer = value.as<int64_t>())
    return *integer;
  if (const auto *flag = value.as<bool>())
    return *flag;
  throw wrongType(what, "an int", value);
}

double expectNumber(const Value &value, std::string_view what) {
  if (!value.isNumber())
    throw wrongType(what, "a number", value);
  const auto *real = value.as<double>();
  return real ? *real : static_cast<double>(expectInt(value, what));
}

const std::string &expectString(const Value &value, std::string_view what) {
  if (const String *string = value.as<String>())
    return string->text;
  throw wrongType(what, "a string", value);
}

const std::vector<Value> &expectSequence(const Value &value, std::string_view what) {
  if (const Sequence *sequence = value.as<Sequence>())
    return sequence->items;
  throw wrongType(what, "a list or a tuple", value);
}

llvm::SmallVector<int64_t> expectInts(const Value &value, std::string_view what) {
  llvm::SmallVector<int64_t> integers;
  for (const Value &item : expectSequence(value, what)) {
    if (!item.is<int64_t>())
      throw wrongType(what, "made of ints", value);
    integers.push_back(*item.as<int64_t>());
  }
  return integers;
}

DType expectDType(const Value &value, std::string_view what) {
  if (const auto *dtype = value.as<DType>())
    return *dtype;
  if (isBuiltinBool(value))
    return DType::Bool;
  throw wrongType(what, "a dtype such as f32", value);
}

bool identical(const Value &a, const Value &b) {
  if ((a.is<DType>() && isBuiltinBool(b)) || (isBuiltinBool(a) && b.is<DType>()))
    return expectDType(a, "a dtype") == expectDType(b, "a dtype");
  if (a.variant.index() != b.variant.index())
    return false;
  return std::visit(Overloaded{
                        [](None) { return true; },
                        [](Ellipsis) { return true; },
                        [&](const Tensor &tensor) { return tensor.value == b.as<Tensor>()->value; },
                        [&](String *string) { return string->text == b.as<String>()->text; },
                        [&](auto other) { return other == std::get<decltype(other)>(b.variant); },
                    },
                    a.variant);
}

int64_t resolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    throw Error("index {} is out of range for a length of {}", index, size);
  return index < 0 ? index + size : index;
}

} // namespace dtc::lang
