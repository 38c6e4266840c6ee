#include "frontends/step/update.h"

#include "dialects/graph/origin.h"
#include "frontends/lang/eval/arguments.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/copy_ops.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/settings.h"
#include "frontends/step/parameters.h"
#include "support/nearest_name.h"

namespace dtc {
namespace {

using lang::Arguments;
using lang::Trace;
using lang::Value;
using DefinitionKind = lang::ast::Definition::Kind;

constexpr llvm::StringLiteral kUpdateCount = "optimizer/step";

/// A function of the language whose leading arguments come from the step, and the rest from keys.
struct Rule {
  lang::Function *function = nullptr;
  size_t leading = 0;

  llvm::ArrayRef<lang::ast::Parameter> keys() const {
    return llvm::ArrayRef(function->definition->parameters).drop_front(leading);
  }
};

/// Declares the optimizer's state, and moves the computation of its first values into "init".
class OptimizerState {
public:
  explicit OptimizerState(mlir::ModuleOp module)
      : program(graph::ProgramOp::find(module, graph::ProgramOp::kInit)),
        init(graph::Builder::atBlockEnd(module.getLoc(), program.getBody())) {
    for (auto write : program.getOps<graph::WriteOp>())
      firstValues[write.getState()] = write.getValue();
  }

  void add(graph::Builder &train, const Trace::Slot &slot) {
    init.setLoc(graph::withPhase(slot.first.getLoc(), graph::Phase::Forward));
    mlir::Value first = lang::copyOps(init, slot.first, copies, [&](mlir::Operation *op) {
      auto scalar = mlir::dyn_cast<graph::ScalarOp>(op);
      if (mlir::isa<graph::GradientOp>(op) || (scalar && scalar.getName() == "step"))
        throw lang::Error("the first value of '{}' cannot depend on the gradient, the rate or a "
                          "random draw; use where(step == 1, ...)",
                          slot.state);
      auto read = mlir::dyn_cast<graph::ReadOp>(op);
      return read ? firstValues.lookup(read.getState()) : nullptr;
    });
    mlir::OpBuilder declarations(program);
    graph::StateOp::create(declarations, init.getLoc(), slot.state, graph::Role::Optimizer,
                           graph::typeOf(first), /*trainable=*/false, nullptr, nullptr);
    graph::WriteOp::create(init, slot.state, first);
    firstValues[slot.state] = first;
    graph::WriteOp::create(train, slot.state, slot.next);
  }

private:
  graph::ProgramOp program;
  graph::Builder init;
  /// A state that is not here is loaded from files, and "init" reads it.
  llvm::StringMap<mlir::Value> firstValues;
  mlir::IRMapping copies;
};

class UpdateBuilder {
public:
  UpdateBuilder(const Recipe &recipe, mlir::ModuleOp module, graph::Builder &b)
      : recipe(recipe), module(module), b(b), interpreter(*b.getContext()),
        hyperparameters(recipe, interpreter), state(module) {}

  std::vector<lang::Hyperparameter> build(llvm::ArrayRef<TrainedParameter> parameters) {
    b.setLoc(graph::makeOrigin(b.getUnknownLoc(), graph::Phase::Update, nullptr));
    if (!recipe.preconditioner.name.empty())
      throw recipe.error("preconditioner", "not supported by this version");
    run("schedule", "schedule", [&](Trace &) { prepareSchedule(); });
    run("optimizer", "optimizer", [&](Trace &) { prepareOptimizer(); });
    std::vector<Value> gradients;
    run("train.clip_grad_norm", "clip", [&](Trace &) { gradients = clippedGradients(parameters); });
    for (size_t i = 0; i < parameters.size(); ++i)
      update(parameters[i], gradients[i]);
    return hyperparameters.all();
  }

private:
  /// An error without a line of the user's is one about the recipe's `key`.
  void run(std::string_view key, std::string name, llvm::function_ref<void(Trace &)> body) {
    Trace trace(Trace::Kind::Update, interpreter.setup, b, std::move(name));
    interpreter.run(trace, fmt::format("{}: {}", recipe.origin(key), key), [&] { body(trace); });
  }

  Value runtimeNumber(llvm::StringRef name) {
    return lang::Tensor{graph::runtimeScalar(b, name, b.getI64Type()), /*isNumber=*/true};
  }

  Value libraryFunction(const std::string &file, std::string_view name) {
    return interpreter.attribute(&interpreter.import(file), name);
  }

  /// The block that the recipe's `table` names, in its `source` or else in the library's `file`.
  Rule findRule(const std::string &table, const std::string &name, const std::string &source,
                const std::string &file, DefinitionKind kind, size_t leading) {
    std::vector<std::string> known;
    lang::File &code = source.empty() ? interpreter.import(file) : interpreter.load(source);
    for (const lang::Scope::Variable &variable : code.variables()) {
      lang::Function *function = variable.value.as<lang::Function>();
      if (!function || function->definition->kind != kind)
        continue;
      known.emplace_back(variable.name);
      if (variable.name != name)
        continue;
      llvm::ArrayRef parameters = function->definition->parameters;
      if (parameters.size() < leading || !llvm::all_of(parameters, lang::isNamed))
        throw function->definition->position.error(
            fmt::format("this {} needs {} parameters before its keys, and no *args or **kwargs",
                        table, leading));
      return {function, leading};
    }
    std::string hint = didYouMean(name, known);
    if (hint.empty() && !known.empty())
      hint = fmt::format("; it has {}", fmt::join(known, ", "));
    throw recipe.error(table + ".name",
                       fmt::format("{} has no {} '{}'{}", source.empty() ? "the library" : source,
                                   table, name, hint));
  }

  /// The keys of `rule`, from the table `prefix` if it sets them and otherwise from `inherited`.
  Arguments readKeys(const Rule &rule, const std::string &prefix, const std::string &inherited) {
    Arguments arguments;
    for (auto [parameter, fallback] :
         llvm::zip(rule.keys(), llvm::drop_begin(rule.function->defaults, rule.leading))) {
      std::string key = fmt::format("{}.{}", prefix, parameter.name);
      if (!recipe.find(key))
        key = fmt::format("{}.{}", inherited, parameter.name);
      arguments.keywords.emplace_back(parameter.name, hyperparameters.read(key, fallback));
    }
    return arguments;
  }

  void prepareSchedule() {
    schedule = findRule("schedule", recipe.schedule.name, recipe.schedule.source, "schedules",
                        DefinitionKind::Schedule, /*leading=*/3);
    Rule progress{libraryFunction("schedules", "progress").as<lang::Function>(), /*leading=*/3};
    std::vector<lang::ast::Parameter> keys = schedule.keys();
    llvm::append_range(keys, progress.keys());
    lang::checkKeys(recipe, "schedule", recipe.schedule.keys, keys, recipe.schedule.name);

    Arguments arguments = readKeys(progress, "schedule", "schedule");
    arguments.positional = {runtimeNumber("step"), runtimeNumber("total_steps"),
                            runtimeNumber("steps_per_epoch")};
    scheduleArguments = readKeys(schedule, "schedule", "schedule");
    scheduleArguments.positional = {Value()};
    llvm::append_range(scheduleArguments.positional,
                       lang::iterate(interpreter, interpreter.call(progress.function, arguments)));
  }

  void prepareOptimizer() {
    mlir::Type counter = mlir::RankedTensorType::get({}, b.getI64Type());
    graph::Tensor count(b, graph::ReadOp::create(b, counter, kUpdateCount));
    count = count + 1;
    state.add(b, {kUpdateCount.str(), graph::integer(b, 0), count});

    optimizer = findRule("optimizer", recipe.optimizer.name, recipe.optimizer.source, "optim",
                         DefinitionKind::Optimizer, /*leading=*/2);
    if (!std::ranges::count(optimizer.keys(), "lr", &lang::ast::Parameter::name))
      throw optimizer.function->definition->position.error(
          "an optimizer needs a parameter 'lr', after the weight and the gradient");
    interpreter.setGlobal("step", lang::Tensor{count, /*isNumber=*/true});

    Value rate = addGroup("optimizer", recipe.optimizer.keys);
    graph::OutputOp::create(b, "lr", rate.as<lang::Tensor>()->value);
    for (auto [index, group] : llvm::enumerate(recipe.optimizer.groups)) {
      std::string prefix = fmt::format("optimizer.groups.{}", index);
      checkGlobs(recipe, prefix + ".match", group.match, module);
      addGroup(prefix, group.keys);
    }
  }

  /// Returns the group's rate.
  Value addGroup(const std::string &prefix, const Setting::Table &keys) {
    if (keys.contains("max_grad_norm") &&
        !std::ranges::count(optimizer.keys(), "max_grad_norm", &lang::ast::Parameter::name))
      throw recipe.error(
          prefix + ".max_grad_norm",
          fmt::format("not a key of {}; use train.clip_grad_norm", recipe.optimizer.name));
    lang::checkKeys(recipe, prefix, keys, optimizer.keys(), recipe.optimizer.name);
    Arguments &group = groups.emplace_back(readKeys(optimizer, prefix, "optimizer"));
    Value &rate =
        std::ranges::find(group.keywords, "lr", [](auto &entry) { return entry.first; })->second;
    if (!rate.is<lang::Tensor>())
      throw recipe.error(prefix + ".lr", "expected a number, and a float as its default");
    lang::require(
        *lang::conditionOf(interpreter.heap, lang::ast::Operator::GreaterEqual, rate, 0.0),
        "must not be negative");
    run("schedule", "schedule", [&](Trace &trace) {
      scheduleArguments.positional.front() = rate;
      Value scheduled = interpreter.call(schedule.function, scheduleArguments);
      interpreter.moveTo(schedule.function->definition->position);
      if (!trace.slots.empty())
        throw lang::Error("a schedule cannot keep state, so it cannot call this optimizer");
      mlir::Type type = mlir::RankedTensorType::get({}, b.getF64Type());
      rate =
          lang::Tensor{lang::conform(interpreter, scheduled, type, "the rate"), /*isNumber=*/true};
    });
    return rate;
  }

  std::vector<Value> clippedGradients(llvm::ArrayRef<TrainedParameter> parameters) {
    std::vector<Value> gradients;
    for (const TrainedParameter &parameter : parameters)
      gradients.emplace_back(lang::Tensor{parameter.gradient});
    if (!recipe.train.clipGradNorm)
      return gradients;
    Value limit = hyperparameters.read("train.clip_grad_norm", std::nullopt);
    Value clipped = interpreter.call(libraryFunction("optim", "clip_by_norm"),
                                     {{interpreter.heap.list(gradients), limit}});
    return lang::iterate(interpreter, clipped);
  }

  void update(TrainedParameter parameter, const Value &gradient) {
    auto group = llvm::find_if(recipe.optimizer.groups, [&](const Recipe::Optimizer::Group &entry) {
      return matchesAny(entry.match, parameter.state);
    });
    Arguments arguments = group == recipe.optimizer.groups.end()
                              ? groups.front()
                              : groups[1 + (group - recipe.optimizer.groups.begin())];
    arguments.positional = {lang::Tensor{parameter.value}, gradient};
    llvm::StringRef name = parameter.state.getSymName();
    run("optimizer", "optimizer/" + name.str(), [&](Trace &trace) {
      Value updated = interpreter.call(optimizer.function, arguments);
      interpreter.moveTo(optimizer.function->definition->position);
      graph::WriteOp::create(b, name, updated.as<lang::Tensor>()->value);
      for (const Trace::Slot &slot : trace.slots)
        state.add(b, slot);
    });
  }

  const Recipe &recipe;
  mlir::ModuleOp module;
  graph::Builder &b;
  lang::Interpreter interpreter;
  lang::Hyperparameters hyperparameters;
  OptimizerState state;
  Rule schedule, optimizer;
  /// The first is the rate, which differs from group to group.
  Arguments scheduleArguments;
  /// The optimizer's keywords: for parameters in no group, and then for each group.
  std::vector<Arguments> groups;
};

} // namespace

std::vector<lang::Hyperparameter> buildUpdate(const Recipe &recipe, mlir::ModuleOp module,
                                              graph::Builder &b,
                                              llvm::ArrayRef<TrainedParameter> parameters) {
  return UpdateBuilder(recipe, module, b).build(parameters);
}

} // namespace dtc
