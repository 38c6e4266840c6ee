#include "frontends/lang/language_model.h"

#include "frontends/lang/eval/arguments.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/naming.h"
#include "frontends/lang/settings.h"

namespace dtc::lang {
namespace {

Value findModel(const File &file) {
  if (const Value *model = file.find("Model"))
    return *model;
  for (const Scope::Variable &variable : llvm::reverse(file.variables()))
    if (const Function *function = variable.value.as<Function>();
        function && function->definition->kind == ast::Definition::Kind::Module &&
        !variable.isTemporary)
      return variable.value;
  throw Error("there is no model: the file needs a 'module' block or a variable 'Model'");
}

std::string nameOfCarried(const State &state) {
  return (kCarriedPrefix + state.names.front()).str();
}

class LanguageModel : public Model {
public:
  LanguageModel(mlir::MLIRContext &context, const Recipe::Model &table)
      : interpreter(context), source(table.source) {
    interpreter.run(source, [&] {
      model = instantiate(findModel(interpreter.load(source)), table);
      interpreter.moveTo(model->type->definition->position);
      const Value *forward = model->find("forward");
      if (!forward || !forward->is<Function>())
        throw Error("the model {} needs a function 'forward'", model->className());
      signature = forward->as<Function>()->definition;
      for (State *state : nameModel(interpreter, *model))
        (state->kind == State::Kind::Carried ? carried : states).push_back(state);
      interpreter.moveTo(signature->position);
      if (signature->parameters.empty() || !llvm::all_of(signature->parameters, isNamed))
        throw Error("the model's forward must name each of its inputs, and have at least one");
    });
  }

  std::vector<Input> inputs() const override {
    std::vector<Input> result;
    result.reserve(signature->parameters.size());
    for (const ast::Parameter &parameter : signature->parameters)
      result.push_back({.name = parameter.name, .isOptional = parameter.defaultValue != nullptr});
    return result;
  }

  void declareState(mlir::ModuleOp, graph::Builder &init) override {
    Trace trace(Trace::Kind::Call, interpreter.setup, init);
    mlir::OpBuilder declarations(init.getBlock()->getParentOp());
    for (const State *state : states) {
      init.setOrigin(graph::originOf(state->initial));
      auto op = graph::StateOp::create(
          declarations, init.getLoc(), state->names.front(),
          state->kind == State::Kind::Buffer ? graph::Role::Buffer : graph::Role::Parameter,
          graph::typeOf(state->initial), state->kind == State::Kind::Parameter, nullptr, nullptr);
      if (state->names.size() > 1)
        op.setAliasesAttr(init.getStrArrayAttr(
            llvm::SmallVector<llvm::StringRef>(state->names.begin() + 1, state->names.end())));
      graph::WriteOp::create(init, state->names.front(), trace.adopt(state->initial));
    }
    for (auto check : interpreter.setup.ops.getOps<graph::CheckOp>()) {
      init.setOrigin(graph::originOf(check));
      mlir::Value condition = trace.adopt(check.getCondition());
      graph::CheckOp::create(init, condition, trace.adopt(check.getValue()), check.getMessage());
    }
  }

  Outputs firstCarried(graph::Builder &b) override {
    Outputs values;
    for (const State *state : carried) {
      graph::Builder at(graph::originOf(state->initial), b);
      Trace trace(Trace::Kind::Call, interpreter.setup, at);
      values.emplace_back(nameOfCarried(*state), trace.adopt(state->initial));
    }
    return values;
  }

  Outputs forward(graph::Builder &b, const std::map<std::string, mlir::Value> &inputs,
                  bool training) override {
    Trace trace(Trace::Kind::Forward, interpreter.setup, b, "", training);
    Outputs outputs;
    interpreter.run(trace, source, [&] {
      Arguments arguments;
      for (const auto &[name, value] : inputs)
        if (!llvm::StringRef(name).starts_with(kCarriedPrefix))
          arguments.keywords.emplace_back(name, Tensor{value});
      for (State *state : carried)
        trace.receive(*state, inputs.at(nameOfCarried(*state)));
      Value result = interpreter.call(model, arguments);
      interpreter.moveTo(signature->position);
      for (State *state : carried)
        outputs.emplace_back(nameOfCarried(*state), trace.read(*state));
      llvm::append_range(outputs, outputsOf(result));
      trace.writeBuffers();
    });
    return outputs;
  }

private:
  Module *instantiate(Value maker, const Recipe::Model &table) {
    if (const Function *function = maker.as<Function>()) {
      checkKeys(table, "model.args", table.args, function->definition->parameters, function->name);
      Arguments arguments;
      for (const auto &[name, setting] : table.args)
        arguments.keywords.emplace_back(name, valueOf(interpreter.heap, setting));
      for (const auto &[parameter, fallback] :
           llvm::zip_equal(function->definition->parameters, function->defaults)) {
        const std::string key = "model.args." + parameter.name;
        const auto given = table.args.find(parameter.name);
        if (given == table.args.end()) {
          if (isNamed(parameter) && !fallback)
            throw table.error(key,
                              fmt::format("missing; {} has no default for it", function->name));
        } else if (fallback && fallback->is<bool>() && given->second.as<std::string>()) {
          // "no" and "off" would count as true.
          throw table.error(key, "expected true or false, but found " + given->second.str());
        }
      }
      maker = interpreter.call(maker, arguments);
    } else if (!table.args.empty()) {
      throw table.error("model.args", fmt::format("the Model of {} takes no arguments", source));
    }
    if (!maker.is<Module>())
      throw wrongType("the model", "a module", maker);
    return maker.as<Module>();
  }

  Outputs outputsOf(const Value &result) {
    Outputs outputs;
    if (const Dict *dict = result.as<Dict>()) {
      for (const auto &[key, value] : dict->entries()) {
        const std::string &name = expectString(key, "the name of each of forward's results");
        outputs.emplace_back(name, interpreter.tensor(value, fmt::format("the result '{}'", name)));
      }
    } else if (result.isTensor()) {
      outputs.emplace_back("loss", interpreter.tensor(result, "the loss"));
    } else {
      throw wrongType("what forward returns", "the loss or a dict with 'loss'", result);
    }
    auto loss = std::ranges::find(outputs, "loss", &Outputs::value_type::first);
    if (loss == outputs.end())
      throw Error("the dict that forward returns has no 'loss'");
    if (TensorSpec spec = graph::specOf(loss->second.getType());
        !spec.shape.empty() || !isFloat(spec.dtype))
      throw Error("the loss must be a float scalar, but it is {}; take its mean", spec.str());
    return outputs;
  }

  Interpreter interpreter;
  std::string source;
  Module *model = nullptr;
  const ast::Definition *signature = nullptr;
  /// Parameters and buffers, and what is carried by row.
  std::vector<State *> states, carried;
};

} // namespace

std::unique_ptr<Model> loadModel(mlir::MLIRContext &context, const Recipe::Model &table) {
  return std::make_unique<LanguageModel>(context, table);
}

} // namespace dtc::lang
