#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/values/operators.h"

#include "llvm/ADT/StringExtras.h"

namespace dtc::lang {
namespace {

std::vector<Value> &items(const Value &receiver) { return receiver.as<Sequence>()->items; }

/// Methods take time in proportion to their receiver.
llvm::StringRef text(Interpreter &in, const Value &value) {
  const std::string &string = expectString(value, "the argument");
  in.heap.spend(string.size());
  return string;
}

llvm::StringRef separator(Interpreter &in, const Value &value) {
  llvm::StringRef string = text(in, value);
  if (string.empty())
    throw Error("cannot look for an empty string");
  return string;
}

void defineSearches(Heap &heap, Scope &scope) {
  define(heap, scope, "index(self, item)", [](Interpreter &in, Operands x) -> Value {
    for (auto [index, item] : llvm::enumerate(items(x[0])))
      if (equal(in.heap, item, x[1]))
        return static_cast<int64_t>(index);
    throw Error("{} is not in {}", repr(x[1]), repr(x[0]));
  });
  define(heap, scope, "count(self, item)", [](Interpreter &in, Operands x) -> Value {
    return llvm::count_if(items(x[0]),
                          [&](const Value &item) { return equal(in.heap, item, x[1]); });
  });
}

void defineListMethods(Heap &heap, Scope &scope) {
  defineSearches(heap, scope);
  define(heap, scope, "append(self, item)", [](Interpreter &, Operands x) {
    items(x[0]).push_back(x[1]);
    return Value();
  });
  define(heap, scope, "extend(self, iterable)", [](Interpreter &in, Operands x) {
    llvm::append_range(items(x[0]), iterate(in, x[1]));
    return Value();
  });
  define(heap, scope, "insert(self, index, item)", [](Interpreter &in, Operands x) {
    std::vector<Value> &list = items(x[0]);
    int64_t size = std::ssize(list);
    int64_t index = std::clamp(expectInt(x[1], "an index"), -size, size);
    index += index < 0 ? size : 0;
    in.heap.spend(size - index);
    list.insert(list.begin() + index, x[2]);
    return Value();
  });
  define(heap, scope, "pop(self, index?)", [](Interpreter &in, Operands x) {
    std::vector<Value> &list = items(x[0]);
    int64_t index =
        resolveIndex(x[1].is<None>() ? -1 : expectInt(x[1], "an index"), std::ssize(list));
    in.heap.spend(list.size() - index);
    Value item = list[index];
    list.erase(list.begin() + index);
    return item;
  });
}

void defineDictMethods(Heap &heap, Scope &scope) {
  auto defineView = [&](const char *signature, Value (*show)(Heap &, const Dict::Entry &)) {
    define(heap, scope, signature, [show](Interpreter &in, Operands x) -> Value {
      std::vector<Value> shown;
      for (const Dict::Entry &entry : x[0].as<Dict>()->entries())
        shown.push_back(show(in.heap, entry));
      return in.heap.list(std::move(shown));
    });
  };
  defineView("keys(self)", [](Heap &, const Dict::Entry &entry) { return entry.first; });
  defineView("values(self)", [](Heap &, const Dict::Entry &entry) { return entry.second; });
  defineView("items(self)", [](Heap &owner, const Dict::Entry &entry) -> Value {
    return owner.tuple({entry.first, entry.second});
  });
  define(heap, scope, "get(self, key, default?)", [](Interpreter &, Operands x) {
    const Value *value = x[0].as<Dict>()->find(x[1]);
    return value ? *value : x[2];
  });
  define(heap, scope, "update(self, _source?, **entries)", [](Interpreter &in, Operands x) {
    for (const Value &source : x.drop_front())
      if (!source.is<None>())
        updateDict(in, *x[0].as<Dict>(), source);
    return Value();
  });
  define(heap, scope, "pop(self, key, *default)", [](Interpreter &in, Operands x) {
    Dict &dict = *x[0].as<Dict>();
    if (!dict.find(x[1]) && !items(x[2]).empty())
      return items(x[2]).front();
    Value value = getItem(in.heap, x[0], x[1]);
    in.heap.spend(dict.entries().size());
    dict.erase(x[1]);
    return value;
  });
}

Value join(Heap &heap, llvm::ArrayRef<llvm::StringRef> parts, llvm::StringRef between) {
  for (llvm::StringRef part : parts)
    heap.spend(part.size() + between.size());
  return heap.string(llvm::join(parts, between));
}

void defineStringMethods(Heap &heap, Scope &scope) {
  define(heap, scope, "join(self, iterable)", [](Interpreter &in, Operands x) {
    std::vector<llvm::StringRef> parts;
    for (const Value &item : iterate(in, x[1]))
      parts.emplace_back(expectString(item, "each item to join"));
    return join(in.heap, parts, text(in, x[0]));
  });
  define(heap, scope, "split(self, sep?)", [](Interpreter &in, Operands x) -> Value {
    llvm::SmallVector<llvm::StringRef> parts;
    if (x[1].is<None>())
      llvm::SplitString(text(in, x[0]), parts);
    else
      text(in, x[0]).split(parts, separator(in, x[1]));
    Sequence *list = in.heap.list({});
    for (llvm::StringRef part : parts)
      list->items.emplace_back(in.heap.string(part.str()));
    return list;
  });
  define(heap, scope, "replace(self, old, new)", [](Interpreter &in, Operands x) {
    llvm::SmallVector<llvm::StringRef> parts;
    text(in, x[0]).split(parts, separator(in, x[1]));
    return join(in.heap, parts, text(in, x[2]));
  });
  define(heap, scope, "startswith(self, prefix)", [](Interpreter &in, Operands x) -> Value {
    return text(in, x[0]).starts_with(text(in, x[1]));
  });
  define(heap, scope, "endswith(self, suffix)", [](Interpreter &in, Operands x) -> Value {
    return text(in, x[0]).ends_with(text(in, x[1]));
  });
}

void defineSliceMethods(Heap &heap, Scope &scope) {
  define(heap, scope, "resolve(self, length)", [](Interpreter &in, Operands x) -> Value {
    constexpr int64_t kMaxLength = int64_t{1} << 60;
    int64_t length = expectInt(x[1], "a length");
    if (length < 0 || length > kMaxLength)
      throw Error("{} is not a length", length);
    Slice::Range range = x[0].as<Slice>()->resolve(length);
    return in.heap.ints({range.start, range.step, range.count});
  });
}

void defineStateMethods(Heap &heap, Scope &scope) {
  defineConversions(heap, scope);
  define(heap, scope, "copy_(self, value)", [](Interpreter &in, Operands x) {
    in.trace().assign(*x[0].as<State>(), conform(in, x[1], typeOf(x[0]), "the " + typeName(x[0])));
    return x[0];
  });
}

} // namespace

llvm::StringMap<Scope *> makeMethods(Heap &heap) {
  const std::pair<const char *, void (*)(Heap &, Scope &)> types[] = {
      {"list", defineListMethods},       {"tuple", defineSearches},
      {"dict", defineDictMethods},       {"str", defineStringMethods},
      {"slice", defineSliceMethods},     {"Tensor", defineConversions},
      {"Parameter", defineStateMethods}, {"Buffer", defineStateMethods},
      {"Carried", defineStateMethods}};
  llvm::StringMap<Scope *> methods;
  for (auto [type, defineMethods] : types)
    defineMethods(heap, *(methods[type] = heap.scope(nullptr)));
  return methods;
}

} // namespace dtc::lang
