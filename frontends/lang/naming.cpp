#include "frontends/lang/naming.h"

#include "frontends/lang/eval/arguments.h"

#include "llvm/ADT/StringSet.h"

#include <deque>

namespace dtc::lang {
namespace {

std::string childPath(const std::string &path, std::string_view name) {
  return path.empty() ? std::string(name) : fmt::format("{}.{}", path, name);
}

/// Whether the variable is `*args` or `**kwargs`, whose items are named without it.
bool isVariadic(const Module &module, std::string_view name) {
  return llvm::any_of(module.type->definition->parameters, [&](const ast::Parameter &parameter) {
    return parameter.name == name && !isNamed(parameter);
  });
}

class Namer {
public:
  explicit Namer(Heap &heap) : heap(heap) {}

  std::vector<State *> run(Module &model) {
    visit(&model, "", /*isWeak=*/false);
    for (; !weak.empty(); weak.pop_front())
      visit(weak.front().first, weak.front().second, /*isWeak=*/true);
    return std::move(states);
  }

private:
  /// A weak path names only what has no name yet.
  void visit(const Value &value, const std::string &path, bool isWeak) {
    heap.spend(1 + path.size() / 16);
    if (State *state = value.as<State>(); state && (!isWeak || state->names.empty())) {
      name(*state, path);
    } else if (Module *module = value.as<Module>(); module && (!isWeak || !module->path)) {
      within(module, [&] { visitAttributes(*module, path); });
    } else if (const Sequence *sequence = value.as<Sequence>()) {
      within(sequence, [&] {
        for (auto [index, item] : llvm::enumerate(sequence->items))
          if (!item.isNumber())
            visit(item, childPath(path, std::to_string(index)), isWeak);
      });
    } else if (const Dict *dict = value.as<Dict>()) {
      within(dict, [&] {
        for (const auto &[key, item] : dict->entries())
          visit(item, childPath(path, toText(key)), isWeak);
      });
    }
  }

  void visitAttributes(Module &module, const std::string &path) {
    if (!module.path)
      module.path = path;
    for (const Scope::Variable &variable : module.variables()) {
      if (variable.isTemporary || variable.name.starts_with('_'))
        weak.emplace_back(variable.value, childPath(path, variable.name));
      else
        visit(variable.value,
              isVariadic(module, variable.name) ? path : childPath(path, variable.name),
              /*isWeak=*/false);
    }
  }

  /// Skips a container that lies inside itself.
  void within(const Object *container, llvm::function_ref<void()> visitItems) {
    if (!open.insert(container).second)
      return;
    if (open.size() > Interpreter::kMaxCallDepth)
      throw Error("the model's attributes are nested more than {} deep",
                  Interpreter::kMaxCallDepth);
    visitItems();
    open.erase(container);
  }

  void name(State &state, const std::string &path) {
    if (path.empty() || path.find('/') != std::string::npos)
      throw Error("'{}' cannot name a parameter or a buffer: it is empty or has a '/'", path);
    if (llvm::is_contained(state.names, path))
      return;
    if (!taken.insert(path).second)
      throw Error("two parameters or buffers are named '{}'", path);
    heap.spend(state.names.size());
    if (state.names.empty())
      states.push_back(&state);
    state.names.push_back(path);
  }

  Heap &heap;
  std::vector<State *> states;
  std::deque<std::pair<Value, std::string>> weak;
  llvm::DenseSet<const Object *> open;
  llvm::StringSet<> taken;
};

/// A draw takes the name of the first state that depends on it, or else that of its module.
void keyDraws(Setup &setup, llvm::ArrayRef<State *> states) {
  llvm::DenseSet<mlir::Operation *> seen;
  for (State *state : states) {
    int64_t count = 0;
    std::vector<mlir::Value> pending = {state->initial};
    while (!pending.empty()) {
      mlir::Operation *op = pending.back().getDefiningOp();
      pending.pop_back();
      if (!seen.insert(op).second)
        continue;
      if (auto *draw = setup.draws.find(op); draw != setup.draws.end())
        draw->second.key = fmt::format("{}/{}", state->names.front(), count++);
      llvm::append_range(pending, llvm::reverse(op->getOperands()));
    }
  }
  llvm::DenseMap<Module *, int64_t> counts;
  for (auto &[op, draw] : setup.draws)
    if (!seen.contains(op) && draw.module && draw.module->path)
      draw.key = fmt::format("{}/constant/{}", *draw.module->path, counts[draw.module]++);
}

} // namespace

std::vector<State *> nameModel(Interpreter &interpreter, Module &model) {
  std::vector<State *> states = Namer(interpreter.heap).run(model);
  keyDraws(interpreter.setup, states);
  return states;
}

} // namespace dtc::lang
