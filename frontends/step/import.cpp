#include "frontends/step/import.h"

#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"
#include "formats/plan/output_names.h"
#include "frontends/lang/language_model.h"
#include "frontends/step/carried_state.h"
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

/// The pass `scale-loss` adds the code that reads them.
std::vector<lang::Hyperparameter> lossScaleSettings(const Recipe::Train &train) {
  auto setting = [&](const std::string &key, double value) {
    return lang::Hyperparameter{key, value, train.origin(key)};
  };
  const Recipe::Train::LossScale &scale = train.lossScale;
  return {setting("train.loss_scale.init_scale", scale.initScale),
          setting("train.loss_scale.growth_factor", scale.growthFactor),
          setting("train.loss_scale.backoff_factor", scale.backoffFactor),
          setting("train.loss_scale.growth_interval", static_cast<double>(scale.growthInterval))};
}

class Importer {
public:
  Importer(mlir::MLIRContext &context, Model &model, const StepTables &tables,
           const std::map<std::string, TensorSpec> &examples)
      : tables(tables), module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))),
        model(model), examples(examples) {}

  ImportedRecipe run(Traced traced) {
    const int64_t count = tables.train.accumulate.value_or(1), batch = tables.data.batchSize;
    const bool isMicro = count > 1 && batch % count == 0 &&
                         (traced == Traced::MicroBatch || model.fixedBatch() == batch / count);
    const int64_t rows = isMicro ? batch / count : batch;

    graph::Builder init = addProgram(ProgramKind::Init, 0);
    model.declareState(*module, init);
    attachWeights(tables.model, /*areShapesStated=*/!tables.data.shapes.empty(), *module);
    freezeParameters(tables.model, *module);

    graph::Builder train = addProgram(ProgramKind::Train, rows);
    if (isMicro)
      graph::setMicroBatches(ProgramOp::find(*module, ProgramKind::Train), count);
    graph::OutputOp loss = buildForward(train, rows, /*training=*/true);
    std::vector<lang::Hyperparameter> hyperparameters =
        buildUpdate(tables, *module, train, buildGradient(train, loss));
    if (tables.train.precision == "f16")
      llvm::append_range(hyperparameters, lossScaleSettings(tables.train));

    if (tables.data.validates() || !tables.data.test.empty() || tables.eval.batchSize) {
      const int64_t evalRows = tables.eval.batchSize.value_or(rows);
      graph::Builder evaluate = addProgram(ProgramKind::Evaluate, evalRows);
      buildForward(evaluate, evalRows, /*training=*/false);
      graph::mergeReads(*evaluate.getBlock());
    }
    for (auto program : module->getOps<ProgramOp>())
      graph::eraseUnusedOps(*program.getBody());
    if (mlir::failed(mlir::verify(*module)))
      throw RunError("{}: internal error: the imported graph does not verify", tables.model.source);
    return {std::move(module), std::move(hyperparameters), model.fixedBatch()};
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
      throw tables.data.error("data", fmt::format("a batch of '{}': {}", name, error.what()));
    }
  }

  /// Outputs the loss and the metrics, and returns the loss's output.
  graph::OutputOp buildForward(graph::Builder &b, int64_t batchSize, bool training) {
    std::map<std::string, mlir::Value> inputs;
    for (const auto &[name, spec] : examples)
      inputs[name] = buildInput(b, name, spec, batchSize);
    graph::OutputOp loss;
    CarriedState carried(tables.train, tables.data, model, b);
    carried.read(inputs);
    Model::Outputs outputs = model.forward(b, inputs, training);
    carried.write(outputs);
    if (!training)
      buildEvalOutputs(tables.eval, b, outputs, inputs);
    for (const auto &[name, value] : outputs) {
      graph::Tensor scalar(b, value);
      if (scalar.rank() > 0 || (!training && tables.eval.outputsOnly))
        continue;
      if (isReservedName(name))
        throw InputError("{}: a metric cannot be named '{}', which metrics.jsonl uses itself",
                         tables.model.source, name);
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
      throw tables.model.error("model",
                               "there is nothing to train: the loss depends on no parameter "
                               "that is not frozen");
    std::vector<Layer> layers = findLayers(tables.preconditioner, output);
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

  const StepTables &tables;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Model &model;
  const std::map<std::string, TensorSpec> &examples;
};

} // namespace

std::unique_ptr<Model> openModel(mlir::MLIRContext &context, const Recipe::Model &table) {
  context.loadDialect<graph::GraphDialect>();
  if (hasExtension(table.source, ".pt2"))
    return torch::importModel(table, context);
  if (!hasExtension(table.source, ".dt"))
    throw table.error("model.source",
                      fmt::format("expected a .dt or a .pt2 file, but found {}", table.source));
  if (!table.evalSource.empty())
    throw table.error("model.eval_source",
                      "only an archive takes this; a .dt model looks at the variable 'training'");
  return lang::loadModel(context, table);
}

ImportedRecipe importStep(mlir::MLIRContext &context, Model &model, const StepTables &tables,
                          const std::map<std::string, TensorSpec> &examples, Traced traced) {
  return Importer(context, model, tables, examples).run(traced);
}

} // namespace dtc
