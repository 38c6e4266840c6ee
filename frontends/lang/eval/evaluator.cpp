#include "frontends/lang/eval/evaluator.h"

#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/values/operators.h"
#include "support/nearest_name.h"

#include "llvm/Support/SaveAndRestore.h"

namespace dtc::lang {
namespace {

using ast::Expr;

/// Keeps the C++ stack within a few megabytes.
constexpr int kMaxNesting = 2500;

/// Counts one step, and one level of nesting while it lives.
class Descent : llvm::SaveAndRestore<int> {
public:
  Descent(Interpreter &interpreter, const Position &position)
      : SaveAndRestore(interpreter.nesting, interpreter.nesting + 1) {
    interpreter.moveTo(position);
    interpreter.heap.spend(1);
    if (interpreter.nesting > kMaxNesting)
      throw Error("expressions and calls are nested more than {} deep", kMaxNesting);
  }
};

/// Evaluates expressions and assigns to targets, in one scope.
class ExpressionEvaluator {
public:
  ExpressionEvaluator(Interpreter &interpreter, Scope &scope)
      : interpreter(interpreter), heap(interpreter.heap), scope(scope) {}

  Value evaluate(const Expr &expr) {
    Descent descent(interpreter, expr.position);
    return std::visit([&](const auto &node) { return visit(node, expr.position); }, expr.node);
  }

  void assign(const Expr &target, const Value &value, bool isTemporary) {
    Descent descent(interpreter, target.position);
    if (const auto *name = target.as<ast::Name>())
      return setVariable(name->name, value, isTemporary);
    if (const auto *sequence = target.as<ast::Sequence>())
      return unpack(sequence->items, iterate(interpreter, value), isTemporary);
    if (const auto *attribute = target.as<ast::Attribute>())
      return interpreter.setAttribute(evaluateFor(*attribute->object, target), attribute->name,
                                      value);
    const auto &subscript = *target.as<ast::Subscript>();
    Value object = evaluate(*subscript.object);
    setItem(heap, object, evaluateFor(*subscript.index, target), value);
  }

protected:
  /// Evaluates a part of `whole`, and goes back there: what fails next is the whole.
  Value evaluateFor(const Expr &part, const Position &whole) {
    Value value = evaluate(part);
    interpreter.moveTo(whole);
    return value;
  }
  Value evaluateFor(const Expr &part, const Expr &whole) {
    return evaluateFor(part, whole.position);
  }
  bool test(const Expr &condition) { return decide(evaluateFor(condition, condition)); }

  void setVariable(std::string_view name, const Value &value, bool isTemporary) {
    if (scope.module && scope.module != &scope && !scope.find(name))
      if (const Value *outer = scope.module->find(name);
          outer && outer->is<State>() && !outer->as<State>()->isParameter())
        throw Error("this would hide the {1} '{0}', not change it; write {0}.copy_(value)", name,
                    outer->as<State>()->kind == State::Kind::Buffer ? "buffer" : "carried state");
    scope.set(name, value, isTemporary);
  }

  Value index(const Value &object, const Value &key) {
    return object.isTensor() ? interpreter.callPrelude("getitem", {object, key})
                             : getItem(heap, object, key);
  }

  Value visit(const ast::Definition *definition, const Position &) {
    auto *function = heap.make<Function>();
    function->name = definition->name;
    function->definition = definition;
    function->closure = &scope;
    heap.spend(definition->parameters.size());
    for (const ast::Parameter &parameter : definition->parameters)
      function->defaults.push_back(
          parameter.defaultValue ? std::optional(evaluate(*parameter.defaultValue)) : std::nullopt);
    return function;
  }

  Interpreter &interpreter;
  Heap &heap;
  Scope &scope;

private:
  void unpack(llvm::ArrayRef<const Expr *> targets, llvm::ArrayRef<Value> items, bool isTemporary) {
    bool hasStar = llvm::any_of(targets, std::mem_fn(&Expr::as<ast::Starred>));
    size_t single = targets.size() - hasStar;
    if (hasStar ? items.size() < single : items.size() != single)
      throw Error("cannot unpack {} values into {}{} targets", items.size(),
                  hasStar ? "at least " : "", single);
    size_t spare = items.size() - single;
    for (const Expr *target : targets) {
      if (const auto *starred = target->as<ast::Starred>()) {
        assign(*starred->value, heap.list(items.take_front(spare).vec()), isTemporary);
        items = items.drop_front(spare);
      } else {
        assign(*target, items.consume_front(), isTemporary);
      }
    }
  }

  template <typename Values>
  void appendItems(llvm::ArrayRef<const Expr *> items, Values &values) {
    for (const Expr *item : items) {
      if (const auto *starred = item->as<ast::Starred>())
        llvm::append_range(values, iterate(interpreter, evaluateFor(*starred->value, *item)));
      else
        values.push_back(evaluate(*item));
    }
  }

  const std::vector<Dict::Entry> &entriesOf(const Expr &expr) {
    Value value = evaluateFor(expr, expr);
    if (!value.is<Dict>())
      throw wrongType("what follows '**'", "a dict", value);
    heap.spend(value.as<Dict>()->entries().size());
    return value.as<Dict>()->entries();
  }

  static Value visit(const ast::Literal &literal, const Position &) {
    return std::visit([](auto value) { return Value(value); }, literal.value);
  }

  Value visit(const ast::String &string, const Position &position) {
    std::string text;
    for (const ast::String::Part &part : string.parts) {
      text += part.text;
      if (!part.field)
        continue;
      std::string field = formatField(evaluateFor(*part.field, position), part.format);
      heap.spend(field.size());
      text += field;
    }
    return heap.string(std::move(text));
  }

  Value visit(const ast::Name &name, const Position &) {
    if (const Value *value = scope.lookUp(name.name))
      return *value;
    for (Scope *outer = &scope; outer && name.name == "self"; outer = outer->parent)
      if (outer->module)
        return outer->module;
    std::vector<std::string> known;
    for (const Scope *outer = &scope; outer; outer = outer->parent)
      llvm::append_range(known, outer->names());
    throw Error("'{}' is not defined{}", name.name, didYouMean(name.name, known));
  }

  Value visit(const ast::Sequence &sequence, const Position &) {
    std::vector<Value> items;
    appendItems(sequence.items, items);
    return heap.sequence(std::move(items), sequence.isTuple);
  }

  Value visit(const ast::Dict &literal, const Position &) {
    auto *dict = heap.make<Dict>();
    for (auto [key, value] : literal.entries) {
      if (key) {
        Value evaluated = evaluate(*key);
        dict->set(evaluated, evaluateFor(*value, *key));
        continue;
      }
      for (const Dict::Entry &entry : entriesOf(*value))
        dict->set(entry.first, entry.second);
    }
    return dict;
  }

  static Value visit(const ast::Starred &, const Position &) {
    throw Error("'*' unpacks only into a list, a tuple or a call");
  }

  Value visit(const ast::Unary &unary, const Position &position) {
    return evaluateUnary(interpreter, unary.op, evaluateFor(*unary.operand, position));
  }

  Value visit(const ast::Binary &binary, const Position &position) {
    Value left = evaluate(*binary.left);
    return evaluateBinary(interpreter, binary.op, left, evaluateFor(*binary.right, position));
  }

  Value visit(const ast::Logical &logical, const Position &position) {
    Value left = evaluateFor(*logical.left, position);
    return decide(left) == logical.isAnd ? evaluate(*logical.right) : left;
  }

  Value visit(const ast::Comparison &comparison, const Position &position) {
    Value left = evaluate(*comparison.first);
    Value result = true;
    for (auto [op, operand] : comparison.rest) {
      if (!decide(result))
        break;
      Value right = evaluateFor(*operand, position);
      result = evaluateBinary(interpreter, op, left, right);
      left = right;
    }
    return result;
  }

  Value visit(const ast::Conditional &conditional, const Position &) {
    return evaluate(test(*conditional.condition) ? *conditional.whenTrue : *conditional.whenFalse);
  }

  Value visit(const ast::Call &call, const Position &position) {
    Value callee = evaluate(*call.callee);
    Arguments arguments;
    appendItems(call.positional, arguments.positional);
    for (const auto &[name, value] : call.keywords) {
      if (!name.empty()) {
        arguments.keywords.emplace_back(name, evaluate(*value));
        continue;
      }
      for (const Dict::Entry &entry : entriesOf(*value))
        arguments.keywords.emplace_back(expectString(entry.first, "a keyword"), entry.second);
    }
    interpreter.moveTo(position);
    return interpreter.call(callee, arguments);
  }

  Value visit(const ast::Attribute &attribute, const Position &position) {
    return interpreter.attribute(evaluateFor(*attribute.object, position), attribute.name);
  }

  Value visit(const ast::Subscript &subscript, const Position &position) {
    Value object = evaluate(*subscript.object);
    return index(object, evaluateFor(*subscript.index, position));
  }

  Value visit(const ast::Slice &bounds, const Position &) {
    auto *slice = heap.make<Slice>();
    slice->start = bounds.start ? evaluate(*bounds.start) : Value();
    slice->stop = bounds.stop ? evaluate(*bounds.stop) : Value();
    slice->step = bounds.step ? evaluate(*bounds.step) : Value();
    return slice;
  }

  Value visit(const ast::Comprehension &comprehension, const Position &) {
    Value result = comprehension.key ? Value(heap.make<Dict>()) : Value(heap.list({}));
    Scope &inner = *heap.scope(&scope);
    inner.module = nullptr; // Its variables may hide anything.
    ExpressionEvaluator(interpreter, inner).collect(comprehension, comprehension.clauses, result);
    return result;
  }

  void collect(const ast::Comprehension &comprehension,
               llvm::ArrayRef<ast::Comprehension::Clause> clauses, const Value &result) {
    if (clauses.empty()) {
      Value key = comprehension.key ? evaluate(*comprehension.key) : Value();
      Value element = evaluate(*comprehension.element);
      if (Dict *dict = result.as<Dict>())
        dict->set(key, element);
      else
        result.as<Sequence>()->items.push_back(element);
      return;
    }
    auto [target, value] = clauses.consume_front();
    Descent descent(interpreter, value->position);
    if (!target) {
      if (test(*value))
        collect(comprehension, clauses, result);
      return;
    }
    for (const Value &item : iterate(interpreter, evaluateFor(*value, *value))) {
      assign(*target, item, /*isTemporary=*/true);
      collect(comprehension, clauses, result);
    }
  }
};

class StatementEvaluator : ExpressionEvaluator {
public:
  using ExpressionEvaluator::ExpressionEvaluator;

  enum class Flow : uint8_t { Next, Break, Continue, Return };

  Flow run(const ast::Block &block) {
    for (const ast::Stmt *statement : block) {
      Descent descent(interpreter, statement->position);
      Flow flow = std::visit([&](const auto &node) { return execute(node, statement->position); },
                             statement->node);
      if (flow != Flow::Next)
        return flow;
    }
    return Flow::Next;
  }

  Value returned;
  /// The `state` statements that ran, each with its index among the trace's slots.
  std::vector<std::pair<const ast::DeclareState *, size_t>> declared;

private:
  Flow execute(const ast::Assign &statement, const Position &) {
    Value value = evaluate(*statement.value);
    for (const Expr *target : statement.targets)
      assign(*target, value, inLoop);
    return Flow::Next;
  }

  Flow execute(const ast::AugmentedAssign &statement, const Position &position) {
    auto combine = [&](const Value &old) {
      Value operand = evaluateFor(*statement.value, position);
      Sequence *list = old.as<Sequence>();
      if (!list || list->isTuple || statement.op != ast::Operator::Add)
        return evaluateBinary(interpreter, statement.op, old, operand);
      llvm::append_range(list->items, iterate(interpreter, operand));
      return old;
    };
    const Expr &target = *statement.target;
    if (const auto *name = target.as<ast::Name>()) {
      Value old = evaluateFor(target, target);
      if (!scope.find(name->name))
        throw Error("'{}' belongs to the code around this function, so it cannot be assigned "
                    "here{}",
                    name->name, old.is<State>() ? "; a buffer changes by copy_(value)" : "");
      scope.set(name->name, combine(old), inLoop);
    } else if (const auto *attribute = target.as<ast::Attribute>()) {
      Value object = evaluateFor(*attribute->object, target);
      interpreter.setAttribute(object, attribute->name,
                               combine(interpreter.attribute(object, attribute->name)));
    } else {
      Value object = evaluate(*target.as<ast::Subscript>()->object);
      Value key = evaluateFor(*target.as<ast::Subscript>()->index, target);
      setItem(heap, object, key, combine(index(object, key)));
    }
    return Flow::Next;
  }

  Flow execute(const ast::DeclareState &statement, const Position &position) {
    graph::Tensor first =
        interpreter.tensor(evaluateFor(*statement.initial, position), "a state's first value");
    declared.emplace_back(&statement, interpreter.trace().slots.size());
    scope.set(statement.name, Tensor{interpreter.trace().declareSlot(statement.name, first)});
    return Flow::Next;
  }

  Flow execute(const ast::If &statement, const Position &) {
    for (const auto &[condition, block] : statement.branches)
      if (!condition || test(*condition))
        return run(block);
    return Flow::Next;
  }

  /// Runs `body` as long as `proceed` says so.
  Flow loop(const ast::Block &body, llvm::function_ref<bool()> proceed) {
    llvm::SaveAndRestore outer(inLoop, true);
    while (proceed()) {
      Flow flow = run(body);
      if (flow == Flow::Return)
        return flow;
      if (flow == Flow::Break)
        break;
    }
    return Flow::Next;
  }

  Flow execute(const ast::For &statement, const Position &) {
    std::vector<Value> items =
        iterate(interpreter, evaluateFor(*statement.iterable, *statement.iterable));
    size_t next = 0;
    return loop(statement.body, [&] {
      if (next == items.size())
        return false;
      assign(*statement.target, items[next++], /*isTemporary=*/true);
      return true;
    });
  }

  Flow execute(const ast::While &statement, const Position &) {
    return loop(statement.body, [&] { return test(*statement.condition); });
  }

  static Flow execute(const ast::Pass &, const Position &) { return Flow::Next; }
  static Flow execute(const ast::Break &, const Position &) { return Flow::Break; }
  static Flow execute(const ast::Continue &, const Position &) { return Flow::Continue; }

  Flow execute(const ast::Return &statement, const Position &) {
    returned = statement.value ? evaluate(*statement.value) : Value();
    return Flow::Return;
  }

  Flow execute(const ast::Assert &statement, const Position &position) {
    check(*statement.condition, statement, position);
    return Flow::Next;
  }

  /// Takes `and` and chains of comparisons apart, since each part may be about a hyperparameter.
  void check(const Expr &condition, const ast::Assert &statement, const Position &position) {
    Descent descent(interpreter, condition.position);
    if (const auto *logical = condition.as<ast::Logical>(); logical && logical->isAnd) {
      check(*logical->left, statement, position);
      check(*logical->right, statement, position);
    } else if (const auto *comparison = condition.as<ast::Comparison>()) {
      Value left = evaluate(*comparison->first);
      for (auto [op, operand] : comparison->rest) {
        Value right = evaluateFor(*operand, condition);
        check(evaluateBinary(interpreter, op, left, right), statement, position);
        left = right;
      }
    } else {
      check(evaluateFor(condition, condition), statement, position);
    }
  }

  void check(const Value &truth, const ast::Assert &statement, const Position &position) {
    const Condition *condition = truth.is<Tensor>() ? truth.as<Tensor>()->condition : nullptr;
    if (!condition && decide(truth))
      return;
    interpreter.moveTo(position);
    std::string message = statement.message ? toText(evaluateFor(*statement.message, position))
                                            : "must pass the assertion at " + position.str();
    if (!condition)
      throw Refusal("{}", statement.message ? message : "an assertion does not hold");
    require(*condition, message);
  }

  /// What a file imports is temporary, which tells it from what the file defines.
  Flow execute(const ast::Import &statement, const Position &) {
    File *from = statement.from.empty() ? nullptr : &interpreter.import(statement.from);
    for (const ast::Import::Item &item : statement.items) {
      interpreter.moveTo(item.position);
      if (!from) {
        scope.set(item.alias, &interpreter.import(item.name), /*isTemporary=*/true);
      } else if (item.name != "*") {
        scope.set(item.alias, interpreter.attribute(from, item.name), /*isTemporary=*/true);
      } else {
        heap.spend(from->variables().size());
        for (const Scope::Variable &variable : from->variables())
          if (!variable.name.starts_with('_'))
            scope.set(variable.name, variable.value, /*isTemporary=*/true);
      }
    }
    return Flow::Next;
  }

  Flow execute(const ast::Definition *definition, const Position &position) {
    scope.set(definition->name, visit(definition, position));
    return Flow::Next;
  }

  bool inLoop = false;
};

} // namespace

Value execute(Interpreter &interpreter, Scope &scope, const ast::Block &body) {
  StatementEvaluator evaluator(interpreter, scope);
  evaluator.run(body);
  return evaluator.returned;
}

Value executeOptimizer(Interpreter &interpreter, Scope &scope, const ast::Definition &definition) {
  if (definition.parameters.empty())
    throw Error("an optimizer's first parameter is the weight");
  const std::string &weight = definition.parameters.front().name;
  Value first = *scope.find(weight);
  // The body may change a dict in place.
  std::vector<Dict::Entry> entries;
  if (const Dict *dict = first.as<Dict>())
    entries = dict->entries();
  StatementEvaluator evaluator(interpreter, scope);
  evaluator.run(definition.body);

  interpreter.moveTo(definition.position);
  for (auto [statement, index] : evaluator.declared) {
    Trace::Slot &slot = interpreter.trace().slots[index];
    slot.next = conform(interpreter, *scope.find(statement->name), slot.first.getType(),
                        fmt::format("the state '{}'", statement->name));
  }
  auto replace = [&](const Value &old, const Value &updated, const std::string &what) {
    return Tensor{conform(interpreter, updated, interpreter.tensor(old, what).type(), what)};
  };
  Value last = *scope.find(weight);
  if (!first.is<Dict>())
    return replace(first, last, fmt::format("the weight '{}'", weight));
  if (!last.is<Dict>() || last.as<Dict>()->entries().size() != entries.size())
    throw Error("'{}' must stay a dict with the same keys", weight);
  auto *result = interpreter.heap.make<Dict>();
  for (const auto &[name, old] : entries)
    result->set(name, replace(old, getItem(interpreter.heap, last, name),
                              fmt::format("{}[{}]", weight, repr(name))));
  return result;
}

} // namespace dtc::lang
