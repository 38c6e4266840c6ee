#include "frontends/step/import.h"

#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"
#include "formats/plan/output_names.h"
#include "frontends/lang/language_model.h"
#include "frontends/step/carried_state.h"
#include "frontends/step/inputs.h"
#include "frontends/step/metrics.h"
#include "frontends/step/parameters.h"
#include "frontends/step/published_weights.h"
#include "frontends/step/update.h"
#include "frontends/torch/torch_model.h"

#include "mlir/IR/Verifier.h"

namespace dtc {
namespace {

using graph::ProgramKind;
using graph::ProgramOp;

std::unique_ptr<Model> openModel(mlir::MLIRContext &context, const Recipe &recipe) {
  if (hasExtension(recipe.model.source, ".pt2"))
    return torch::importModel(recipe, context);
  if (!hasExtension(recipe.model.source, ".dt"))
    throw recipe.error("model.source", fmt::format("expected a .dt or a .pt2 file, but found {}",
                                                   recipe.model.source));
  if (!recipe.model.evalSource.empty())
    throw recipe.error("model.eval_source",
                       "only an archive takes this; a .dt model looks at the variable 'training'");
  return lang::loadModel(context, recipe);
}

/// The pass `scale-loss` adds the code that reads them.
std::vector<lang::Hyperparameter> lossScaleSettings(const Recipe &recipe) {
  auto setting = [&](const std::string &key, double value) {
    return lang::Hyperparameter{key, value, recipe.origin(key)};
  };
  const Recipe::Train::LossScale &scale = recipe.train.lossScale;
  return {setting("train.loss_scale.init_scale", scale.initScale),
          setting("train.loss_scale.growth_factor", scale.growthFactor),
          setting("train.loss_scale.backoff_factor", scale.backoffFactor),
          setting("train.loss_scale.growth_interval", static_cast<double>(scale.growthInterval))};
}

class Importer {
public:
  Importer(mlir::MLIRContext &context, const Recipe &recipe)
      : recipe(recipe), module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))),
        model(openModel(context, recipe)), examples(resolveInputs(recipe, model->inputs())) {}

  ImportedRecipe run(Traced traced) {
    const int64_t count = recipe.train.accumulate.value_or(1), batch = recipe.data.batchSize;
    const bool isMicro = count > 1 && batch % count == 0 &&
                         (traced == Traced::MicroBatch || model->fixedBatch() == batch / count);
    const int64_t rows = isMicro ? batch / count : batch;

    graph::Builder init = addProgram(ProgramKind::Init, 0);
    model->declareState(*module, init);
    attachWeights(recipe, *module);
    freezeParameters(recipe, *module);

    graph::Builder train = addProgram(ProgramKind::Train, rows);
    if (isMicro)
      graph::setMicroBatches(ProgramOp::find(*module, ProgramKind::Train), count);
    graph::OutputOp loss = buildForward(train, rows, /*training=*/true);
    std::vector<lang::Hyperparameter> hyperparameters =
        buildUpdate(recipe, *module, train, buildGradient(train, loss));
    if (recipe.train.precision == "f16")
      llvm::append_range(hyperparameters, lossScaleSettings(recipe));

    if (recipe.evaluates() || recipe.eval.batchSize) {
      const int64_t evalRows = recipe.eval.batchSize.value_or(rows);
      graph::Builder evaluate = addProgram(ProgramKind::Evaluate, evalRows);
      buildForward(evaluate, evalRows, /*training=*/false);
      graph::mergeReads(*evaluate.getBlock());
    }
    for (auto program : module->getOps<ProgramOp>())
      graph::eraseUnusedOps(*program.getBody());
    if (mlir::failed(mlir::verify(*module)))
      throw RunError("{}: internal error: the imported graph does not verify", recipe.model.source);
    return {std::move(module), std::move(hyperparameters), model->fixedBatch()};
  }

private:
  graph::Builder addProgram(ProgramKind kind, int64_t batchSize) {
    const graph::Origin outside(module->getLoc(), graph::Phase::Forward);
    auto b = graph::Builder::atBlockEnd(outside, module->getBody());
    b.setInsertionPointToEnd(ProgramOp::create(b, kind, batchSize).getBody());
    return b;
  }

  mlir::Value buildInput(graph::Builder &b, const std::string &name, TensorSpec spec,
                         int64_t batchSize) {
    spec.shape.insert(spec.shape.begin(), batchSize);
    try {
      return graph::InputOp::create(b, graph::tensorTypeOf(b.getContext(), spec), name);
    } catch (const graph::ShapeError &error) {
      throw recipe.error("data", fmt::format("a batch of '{}': {}", name, error.what()));
    }
  }

  /// Outputs the loss and the metrics, and returns the loss's output.
  graph::OutputOp buildForward(graph::Builder &b, int64_t batchSize, bool training) {
    std::map<std::string, mlir::Value> inputs;
    for (const auto &[name, spec] : examples)
      inputs[name] = buildInput(b, name, spec, batchSize);
    graph::OutputOp loss;
    CarriedState carried(recipe, *model, b);
    carried.read(inputs);
    Model::Outputs outputs = model->forward(b, inputs, training);
    carried.write(outputs);
    if (!training)
      buildEvalOutputs(recipe, b, outputs, inputs);
    for (const auto &[name, value] : outputs) {
      graph::Tensor scalar(b, value);
      if (scalar.rank() > 0 || (!training && recipe.eval.outputsOnly))
        continue;
      if (isReservedName(name))
        throw InputError("{}: a metric cannot be named '{}', which metrics.jsonl uses itself",
                         recipe.model.source, name);
      b.setOrigin(graph::originOf(value));
      if (!scalar.elementType().isF64())
        scalar = graph::convert(scalar, b.getF32Type());
      auto output = graph::OutputOp::create(b, name, scalar.value());
      if (name == "loss")
        loss = output;
    }
    return loss;
  }

  /// Freezes the parameters that the gradient does not reach.
  Gradients buildGradient(graph::Builder &b, graph::OutputOp output) {
    llvm::StringMap<mlir::Value> reads = graph::mergeReads(*b.getBlock());
    mlir::Value loss = output.getValue();
    llvm::DenseSet<mlir::Value> reached = graph::reachedByGradient(loss);

    std::vector<TrainedParameter> parameters;
    std::vector<mlir::Value> sources;
    for (auto state : module->getOps<graph::StateOp>()) {
      mlir::Value value = reads.lookup(state.getSymName());
      state.setTrainable(state.getTrainable() && reached.contains(value));
      if (state.getTrainable()) {
        parameters.push_back({state, value});
        sources.push_back(value);
      }
    }
    if (parameters.empty())
      throw recipe.error("model", "there is nothing to train: the loss depends on no parameter "
                                  "that is not frozen");
    std::vector<Layer> layers = findLayers(recipe, output);
    loss = output.getValue();
    for (const Layer &layer : layers)
      for (const Layer::Call &call : layer.calls)
        sources.push_back(graph::LayerOp(call.mark).getInput());

    b.setOrigin(graph::originOf(loss).withPhase(graph::Phase::Backward));
    auto gradient =
        graph::GradientOp::create(b, mlir::ValueRange(sources).getTypes(), loss, sources);
    auto result = gradient->result_begin();
    for (TrainedParameter &parameter : parameters)
      parameter.gradient = *result++;
    for (Layer &layer : layers)
      for (Layer::Call &call : layer.calls)
        call.gradient = *result++;
    return {std::move(parameters), std::move(layers)};
  }

  const Recipe &recipe;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::unique_ptr<Model> model;
  std::map<std::string, TensorSpec> examples;
};

} // namespace

ImportedRecipe importRecipe(mlir::MLIRContext &context, const Recipe &recipe, Traced traced) {
  context.loadDialect<graph::GraphDialect>();
  return Importer(context, recipe).run(traced);
}

} // namespace dtc
