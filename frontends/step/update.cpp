#include "frontends/step/update.h"

#include "dialects/graph/origin.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/step/counters.h"
#include "frontends/step/idle_keys.h"
#include "frontends/step/parameter_sums.h"
#include "frontends/step/parameters.h"
#include "frontends/step/preconditioner.h"

namespace dtc {
namespace {

using lang::Trace;
using lang::Value;
using DefinitionKind = lang::ast::Definition::Kind;

constexpr llvm::StringLiteral kSumOverParameters = "sum_over_parameters";

class UpdateBuilder {
public:
  UpdateBuilder(const UpdateTables &tables, mlir::ModuleOp module, graph::Builder &b)
      : tables(tables), module(module), b(b), runner(tables.optimizer, b),
        interpreter(runner.interpreter), state(module, b) {}

  std::vector<lang::Hyperparameter> build(std::vector<TrainedParameter> parameters,
                                          llvm::ArrayRef<Layer> layers) {
    b.setOrigin(graph::Origin(b.getUnknownLoc(), graph::Phase::Update));
    // The import knows no mesh. `assign-owners` fills these in.
    for (const char *name : {"ranks", "data_ranks"})
      interpreter.setGlobal(name, runtimeNumber(name));
    runner.run("schedule", "schedule", [&](Trace &) { prepareSchedule(); });
    runner.run("optimizer", "optimizer", [&](Trace &) { prepareOptimizer(); });
    if (tables.train.clipGradNorm || tables.reportsGradNorm)
      runner.run("train.clip_grad_norm", "clip", [&](Trace &) { clip(parameters); });
    if (!layers.empty())
      precondition(tables.preconditioner, runner, state, layers, plainRate(), parameters);

    ParameterSums sums(interpreter, b, kSumOverParameters);
    for (const TrainedParameter &parameter : parameters)
      groupOf(parameter.state).members.push_back(parameter);
    for (const Group &group : groups)
      update(group);
    runner.run("optimizer", "optimizer", [&](Trace &) { sums.resolve(); });
    for (const Group &group : groups)
      if (group.members.empty())
        checkKeysOf(group, parameters.front());
    warnOfIdleSettings();
    return runner.hyperparameters.all();
  }

private:
  struct Group {
    BoundRule optimizer;
    std::vector<TrainedParameter> members;
  };

  Value runtimeNumber(llvm::StringRef name) {
    return lang::Tensor{graph::runtimeScalar(b, name, b.getI64Type()), /*isNumber=*/true};
  }

  void prepareSchedule() {
    Rule rule = runner.find("schedule", tables.schedule.name, tables.schedule.source, "schedules",
                            DefinitionKind::Schedule, /*leading=*/3);
    Rule common = {runner.libraryFunction("schedules", "progress").as<lang::Function>(),
                   /*leading=*/3, "schedule"};
    std::vector<lang::ast::Parameter> keys = rule.keys();
    llvm::append_range(keys, common.keys());
    lang::checkKeys(tables.schedule, "schedule", tables.schedule.keys, keys, tables.schedule.name);

    progress =
        lang::iterate(interpreter, runner.call(runner.bind(common, "schedule"),
                                               {runtimeNumber("step"), runtimeNumber("total_steps"),
                                                runtimeNumber("steps_per_epoch")}));
    schedule = runner.bind(rule, "schedule");
  }

  void prepareOptimizer() {
    defineCounters(runner, state);
    Rule rule = runner.find("optimizer", tables.optimizer.name, tables.optimizer.source, "optim",
                            DefinitionKind::Optimizer, /*leading=*/2);
    if (!rule.findKey("lr"))
      throw rule.function->definition->position.error(
          "an optimizer needs a parameter 'lr', after the weight and the gradient");

    addGroup(rule, "optimizer", tables.optimizer.keys);
    graph::OutputOp::create(b, "lr", plainRate().as<lang::Tensor>()->value);
    for (auto [index, group] : llvm::enumerate(tables.optimizer.groups)) {
      std::string table = fmt::format("optimizer.groups.{}", index);
      checkGlobs(tables.optimizer, table + ".match", group.match, module);
      addGroup(rule, table, group.keys);
    }
  }

  /// The rate of a parameter in no group.
  Value plainRate() { return groups.front().optimizer.key("lr"); }

  void addGroup(const Rule &rule, const std::string &table, const Setting::Table &keys) {
    if (keys.contains("max_grad_norm") && !rule.findKey("max_grad_norm"))
      throw tables.optimizer.error(
          table + ".max_grad_norm",
          fmt::format("not a key of {}; use train.clip_grad_norm", tables.optimizer.name));
    lang::checkKeys(tables.optimizer, table, keys, rule.keys(), tables.optimizer.name);
    for (const std::string &key : llvm::make_first_range(keys))
      if (table != rule.table && rule.findKey(key)->kind == lang::ast::Parameter::Kind::KeywordOnly)
        throw tables.optimizer.error(fmt::format("{}.{}", table, key),
                                     "a group cannot set this; it is the same for all parameters");

    Value &rate = groups.emplace_back(runner.bind(rule, table)).optimizer.key("lr");
    if (!rate.is<lang::Tensor>())
      throw tables.optimizer.error(table + ".lr", "expected a number, and a float as its default");
    lang::require(
        *lang::conditionOf(interpreter.heap, lang::ast::Operator::GreaterEqual, rate, 0.0),
        "must not be negative");
    runner.run("schedule", "schedule", [&](Trace &trace) {
      Value scheduled = runner.call(schedule, {rate, progress[0], progress[1]});
      if (!trace.slots.empty())
        throw lang::Error("a schedule cannot keep state, so it cannot call this optimizer");
      mlir::Type type = mlir::RankedTensorType::get({}, b.getF64Type());
      rate =
          lang::Tensor{lang::conform(interpreter, scheduled, type, "the rate"), /*isNumber=*/true};
    });
  }

  /// Outputs the joint norm of the gradients, and clips them if the recipe has a limit.
  void clip(llvm::MutableArrayRef<TrainedParameter> parameters) {
    std::vector<Value> gradients;
    for (const TrainedParameter &parameter : parameters)
      gradients.emplace_back(lang::Tensor{parameter.gradient});
    Value list = interpreter.heap.list(gradients);
    Value norm = interpreter.call(runner.libraryFunction("optim", "joint_norm"), {{list}});
    graph::OutputOp::create(b, "grad_norm", norm.as<lang::Tensor>()->value);
    if (!tables.train.clipGradNorm)
      return;
    Value limit = runner.hyperparameters.read("train.clip_grad_norm", std::nullopt);
    Value clipped =
        interpreter.call(runner.libraryFunction("optim", "clip_by_norm"), {{list, norm, limit}});
    for (auto [parameter, gradient] : llvm::zip(parameters, lang::iterate(interpreter, clipped)))
      parameter.gradient = gradient.as<lang::Tensor>()->value;
  }

  Group &groupOf(graph::StateOp parameter) {
    for (auto [index, group] : llvm::enumerate(tables.optimizer.groups))
      if (matchesAny(group.match, parameter))
        return groups[1 + index];
    return groups.front();
  }

  /// Whether the optimizer updates a whole group in one call, and so takes dicts by name.
  static bool isJoint(const Group &group) {
    return group.optimizer.rule.function->definition->parameters.front().name == "weights";
  }

  /// Gives the new value of each parameter. There is just one unless the optimizer is joint.
  std::vector<Value> callOptimizer(const Group &group,
                                   llvm::ArrayRef<TrainedParameter> parameters) {
    auto *weights = interpreter.heap.make<lang::Dict>();
    auto *gradients = interpreter.heap.make<lang::Dict>();
    for (TrainedParameter parameter : parameters) {
      Value name = interpreter.heap.string(parameter.state.getSymName().str());
      weights->set(name, lang::Tensor{parameter.value});
      gradients->set(name, lang::Tensor{parameter.gradient});
    }
    if (isJoint(group)) {
      Value updated = runner.call(group.optimizer, {weights, gradients});
      auto values = llvm::make_second_range(updated.as<lang::Dict>()->entries());
      return {values.begin(), values.end()};
    }
    auto [name, weight] = weights->entries().front();
    interpreter.setGlobal("parameter_name", name);
    return {runner.call(group.optimizer, {weight, *gradients->find(name)})};
  }

  void update(const Group &group) {
    size_t count = isJoint(group) ? group.members.size() : 1;
    for (llvm::ArrayRef rest = group.members; !rest.empty(); rest = rest.drop_front(count))
      update(group, rest.take_front(count));
  }

  void update(const Group &group, llvm::ArrayRef<TrainedParameter> parameters) {
    auto nameOf = [](TrainedParameter parameter) { return parameter.state.getSymName(); };
    std::string prefix = "optimizer";
    if (!isJoint(group))
      prefix += "/" + nameOf(parameters.front()).str();
    runner.run("optimizer", prefix, [&](Trace &trace) {
      for (auto [parameter, updated] :
           llvm::zip_equal(parameters, callOptimizer(group, parameters)))
        graph::WriteOp::create(b, nameOf(parameter), updated.as<lang::Tensor>()->value);
      for (const Trace::Slot &slot : trace.slots)
        state.add(slot);
    });
  }

  /// The optimizer's own code checks its keys, so a group without a parameter borrows one.
  void checkKeysOf(const Group &group, const TrainedParameter &borrowed) {
    mlir::Block &program = *b.getBlock();
    mlir::Operation *last = &program.back();
    ParameterSums sums(interpreter, b, kSumOverParameters);
    runner.run("optimizer", "optimizer", [&](Trace &) {
      try {
        callOptimizer(group, borrowed);
      } catch (const lang::Error &) {       // NOLINT(bugprone-empty-catch): not about a key
      } catch (const graph::ShapeError &) { // NOLINT(bugprone-empty-catch): likewise
      }
    });
    b.setInsertionPointToEnd(&program);
    while (&program.back() != last)
      program.back().erase();
  }

  void warnOfIdleSettings() {
    std::vector<lang::Hyperparameter> chosen = runner.hyperparameters.chosen();
    for (const Group &group : llvm::drop_begin(groups)) {
      if (!group.members.empty())
        continue;
      const std::string &table = group.optimizer.table;
      mlir::emitWarning(module.getLoc())
          << fmt::format("{}: {}: this group is empty: what it matches is not trained, or belongs "
                         "to an earlier group",
                         tables.optimizer.origin(table + ".match"), table);
      std::erase_if(chosen, [&](const auto &each) { return each.key.starts_with(table + "."); });
    }
    warnOfIdleKeys(module, chosen);
  }

  const UpdateTables &tables;
  mlir::ModuleOp module;
  graph::Builder &b;
  RuleRunner runner;
  lang::Interpreter &interpreter;
  OptimizerState state;
  BoundRule schedule;
  /// How much of the schedule is done, and its length.
  std::vector<Value> progress;
  /// For parameters in no group, and then for each group.
  std::vector<Group> groups;
};

} // namespace

std::vector<lang::Hyperparameter> buildUpdate(const UpdateTables &tables, mlir::ModuleOp module,
                                              graph::Builder &b, const Gradients &gradients) {
  return UpdateBuilder(tables, module, b).build(gradients.parameters, gradients.layers);
}

} // namespace dtc
