#include "frontends/step/preconditioner.h"

#include "frontends/lang/builtins/builtins.h"

namespace dtc {
namespace {

using graph::Tensor;
using lang::Value;

/// What other implementations of K-FAC call our keys.
constexpr std::pair<std::string_view, std::string_view> kOlderNames[] = {
    {"stat_decay", "factor_decay"},
    {"fac_update_freq", "factor_update_freq"},
    {"TCov", "factor_update_freq"},
    {"kfac_update_freq", "inv_update_freq"},
    {"TInv", "inv_update_freq"}};

void checkKeys(const Recipe::Preconditioner &preconditioner, const Rule &rule) {
  for (auto [older, ours] : kOlderNames)
    if (preconditioner.keys.contains(older) && !rule.findKey(older) && rule.findKey(ours))
      throw preconditioner.error(fmt::format("{}.{}", rule.table, older),
                                 fmt::format("unknown key for {}; it is an older name of '{}'",
                                             preconditioner.name, ours));
  std::vector<lang::ast::Parameter> keys = rule.keys();
  llvm::append_range(keys, llvm::ArrayRef<lang::ast::Parameter>{{"skip_layers"}, {"include_lstm"}});
  lang::checkKeys(preconditioner, rule.table, preconditioner.keys, keys, preconditioner.name);
}

lang::File &makeRecord(lang::Heap &heap, std::string name) {
  lang::File &record = *heap.scope<lang::File>(nullptr);
  record.name = std::move(name);
  return record;
}

Value describe(lang::Interpreter &interpreter, const Layer::Call &call) {
  lang::Heap &heap = interpreter.heap;
  graph::LayerOp mark = call.mark;
  graph::ConvolveOp convolution = call.convolution;
  Tensor outputs(interpreter.builder(), mark.getInput());
  graph::Dims rows = graph::range(call.timeDims, outputs.rank());
  llvm::erase(rows, convolution ? 1 : outputs.rank() - 1);

  lang::File &record = makeRecord(heap, "a call");
  record.set("inputs", heap.list({lang::Tensor{mark.getFeatures()}}));
  record.set("gradients", heap.list({lang::Tensor{call.gradient}}));
  record.set("rows", lang::Tensor{graph::count(outputs, rows)});
  record.set(
      "window",
      convolution
          ? heap.tuple({heap.ints(graph::shapeOf(convolution.getRhs()).drop_front(2)),
                        heap.ints(convolution.getDilations()), heap.ints(convolution.getPadding()),
                        heap.ints(convolution.getStrides())})
          : Value());
  return &record;
}

/// What `function` makes of each call. Its ops join the backward pass of that call, so that they
/// are split by rows, and no activation is kept for the update.
Value observe(lang::Interpreter &interpreter, const Layer &layer, const Value &function) {
  mlir::Block &program = *interpreter.builder().getBlock();
  std::vector<Value> results;
  for (const Layer::Call &call : layer.calls) {
    mlir::Operation *last = &program.back();
    results.push_back(interpreter.call(function, {{describe(interpreter, call)}}));
    const graph::Origin origin = graph::originOf(call.mark)
                                     .withPhase(graph::Phase::Backward)
                                     .withPurpose(graph::Purpose::Statistics);
    for (mlir::Operation *op = last->getNextNode(); op; op = op->getNextNode())
      graph::setOrigin(op, origin);
  }
  return interpreter.heap.list(std::move(results));
}

Value describe(lang::Heap &heap, const Layer &layer) {
  lang::File &record = makeRecord(heap, "a layer");
  record.set("has_bias", static_cast<bool>(layer.bias));
  record.set("calls", layer.callCount);
  record.set("is_convolution", static_cast<bool>(layer.calls.front().convolution));
  lang::define(heap, record, "observe(function)",
               [&layer](lang::Interpreter &interpreter, lang::Operands x) {
                 return observe(interpreter, layer, x[0]);
               });
  return &record;
}

/// A layer's gradients as one matrix: a row for each output feature, and the bias last.
struct GradientMatrix {
  Tensor join(graph::Builder &b) const {
    Tensor matrix = graph::reshape({b, *weight}, {rows(), columns()});
    return bias ? graph::concat({matrix, graph::reshape({b, *bias}, {rows(), 1})}, 1) : matrix;
  }

  void replace(Tensor matrix) const {
    if (bias)
      *bias = reshape(sliceAlong(matrix, 1, columns(), 1), {rows()});
    *weight = reshape(sliceAlong(matrix, 1, 0, columns()), graph::shapeOf(*weight));
  }

  int64_t rows() const { return graph::shapeOf(*weight).front(); }
  /// Without the bias.
  int64_t columns() const { return graph::typeOf(*weight).getNumElements() / rows(); }

  mlir::Value *weight;
  /// May be null.
  mlir::Value *bias;
};

} // namespace

void precondition(const Recipe::Preconditioner &preconditioner, RuleRunner &runner,
                  OptimizerState &state, llvm::ArrayRef<Layer> layers, const Value &rate,
                  llvm::MutableArrayRef<TrainedParameter> parameters) {
  llvm::DenseMap<mlir::Operation *, mlir::Value *> gradientOf;
  for (TrainedParameter &parameter : parameters)
    gradientOf[parameter.state] = &parameter.gradient;

  runner.run("preconditioner", "optimizer", [&](lang::Trace &trace) {
    Rule rule = runner.find("preconditioner", preconditioner.name, preconditioner.source, "kfac",
                            lang::ast::Definition::Kind::Preconditioner, /*leading=*/3);
    checkKeys(preconditioner, rule);

    lang::Heap &heap = runner.interpreter.heap;
    std::vector<GradientMatrix> matrices;
    auto *gradients = heap.make<lang::Dict>();
    auto *records = heap.make<lang::Dict>();
    for (const Layer &layer : layers) {
      Value name = heap.string(graph::StateOp(layer.weight).getSymName().str());
      matrices.push_back({gradientOf.lookup(layer.weight), gradientOf.lookup(layer.bias)});
      gradients->set(name, lang::Tensor{matrices.back().join(trace.builder())});
      records->set(name, describe(heap, layer));
    }

    Value results = runner.call(runner.bind(rule, rule.table), {gradients, records, rate});
    for (auto [matrix, result] : llvm::zip_equal(matrices, results.as<lang::Dict>()->entries()))
      matrix.replace(runner.interpreter.tensor(result.second, "a gradient"));
    for (const lang::Trace::Slot &slot : trace.slots)
      state.add(slot);
  });
}

} // namespace dtc
