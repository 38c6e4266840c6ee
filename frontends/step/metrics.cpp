#include "frontends/step/metrics.h"

#include "formats/plan/output_names.h"
#include "support/nearest_name.h"

#include <fmt/format.h>
#include <set>

namespace dtc {
namespace {

using graph::Function;
using graph::Tensor;
using Metric = Recipe::Eval::Metric;

class EvalOutputBuilder {
public:
  EvalOutputBuilder(const Recipe::Eval &eval, graph::Builder &b, const Model::Outputs &outputs,
                    const std::map<std::string, mlir::Value> &inputs)
      : eval(eval), b(b), values(outputs.begin(), outputs.end()) {
    values.insert(inputs.begin(), inputs.end());
  }

  void build() {
    std::set<std::string> listed;
    for (const std::string &name : eval.outputs) {
      if (!listed.insert(name).second)
        throw eval.error("eval.outputs", fmt::format("'{}' is named twice", name));
      addRows("eval.outputs", name);
    }
    if (eval.outputsOnly)
      return dropChecksOfOtherInputs();
    for (auto [index, metric] : llvm::enumerate(eval.metrics))
      addMetric(fmt::format("eval.metrics.{}.", index), metric);
  }

private:
  /// A check of the labels would make the program read them, though no output needs them.
  void dropChecksOfOtherInputs() {
    mlir::Block &program = *b.getBlock();
    llvm::DenseSet<mlir::Operation *> needed, tainted;
    for (mlir::Operation &op : llvm::reverse(program))
      if (mlir::isa<graph::OutputOp, graph::WriteOp>(op) ||
          llvm::any_of(op.getUsers(), [&](mlir::Operation *user) { return needed.contains(user); }))
        needed.insert(&op);
    for (mlir::Operation &op : llvm::make_early_inc_range(program)) {
      auto isTainted = [&](mlir::Value value) { return tainted.contains(value.getDefiningOp()); };
      if (mlir::isa<graph::InputOp>(op) ? needed.contains(&op)
                                        : llvm::none_of(op.getOperands(), isTainted))
        continue;
      if (mlir::isa<graph::CheckOp>(op))
        op.erase();
      else
        tainted.insert(&op);
    }
  }

  Tensor find(const std::string &key, const std::string &name) {
    auto found = values.find(name);
    if (found == values.end()) {
      auto keys = llvm::make_first_range(values);
      std::vector<std::string> known(keys.begin(), keys.end());
      throw eval.error(key, fmt::format("the model has no output or input '{}'; it has {}{}", name,
                                        fmt::join(known, ", "), didYouMean(name, known)));
    }
    b.setOrigin(graph::originOf(found->second));
    return {b, found->second};
  }

  Tensor addRows(const std::string &key, const std::string &name) {
    Tensor rows = find(key, name);
    const int64_t batch = mlir::cast<graph::ProgramOp>(b.getBlock()->getParentOp()).getBatchSize();
    if (rows.rank() == 0 || rows.shape()[0] != batch || rows.type().getNumElements() == 0)
      throw eval.error(key, fmt::format("'{}' is {}, but it needs a row for each of the batch's "
                                        "{} examples",
                                        name, rows.str(), batch));
    if (!added.insert(name).second)
      return rows;
    graph::OutputOp::create(
        b, fmt::format("{}{}/{}", kRowsPrefix, nameOf(graph::dtypeOf(rows.elementType())), name),
        (rows.isFloat() ? rows : graph::convert(rows, b.getF64Type())).value());
    return rows;
  }

  void addMetric(const std::string &prefix, const Metric &metric) {
    for (const std::string &name : metric.names())
      if (isReservedName(name) || (values.contains(name) && Tensor(b, values[name]).rank() == 0))
        throw eval.error(prefix + "name", fmt::format("the name '{}' is taken already; give this "
                                                      "metric another `prefix`",
                                                      name));
    const std::vector<std::string> &operands = metric.operands;
    switch (metric.kind) {
    case Metric::Kind::TopK:
      return addTopK(prefix, metric);
    case Metric::Kind::Perplexity:
      if (Tensor loss = find(prefix + "loss", operands[0]); loss.rank() > 0)
        throw eval.error(prefix + "loss",
                         fmt::format("'{}' is {}, but perplexity needs the mean loss of a token",
                                     operands[0], loss.str()));
      return;
    case Metric::Kind::Retrieval:
      Tensor queries = addRows(prefix + "queries", operands[0]);
      Tensor keys = addRows(prefix + "keys", operands[1]);
      if (queries.shape() != keys.shape())
        throw eval.error(prefix + "keys", fmt::format("the keys are {}, but the queries are {}",
                                                      keys.str(), queries.str()));
      if (operands.size() < 3)
        return;
      if (Tensor labels = addRows(prefix + "labels", operands[2]);
          labels.isFloat() || labels.rank() > 1)
        throw eval.error(prefix + "labels",
                         fmt::format("'{}' is {}, but retrieval needs one integer for each example",
                                     operands[2], labels.str()));
    }
  }

  /// Counts the classes that come before the label's, which needs no sort. A tie goes to the
  /// earlier class, as in argmax, and NaN to the other one.
  void addTopK(const std::string &prefix, const Metric &metric) {
    Tensor labels = find(prefix + "labels", metric.operands[1]);
    Tensor logits = find(prefix + "logits", metric.operands[0]);
    if (!logits.isFloat() || labels.isFloat() || logits.rank() < 2 ||
        logits.shape().drop_back() != labels.shape())
      throw eval.error(prefix + "labels",
                       fmt::format("the logits are {} and the labels {}, but top-k needs an "
                                   "integer for each row of floats",
                                   logits.str(), labels.str()));
    const int64_t classDim = labels.rank();
    auto rowDims = llvm::to_vector(llvm::seq<int64_t>(classDim));
    auto spread = [&](Tensor x) { return graph::broadcast(x, logits.shape(), rowDims); };
    auto sum = [&](Tensor x, graph::DimsRef dims) {
      return graph::reduce(graph::Reduction::Sum, x, dims);
    };
    auto both = [](Tensor x, Tensor y) { return graph::map(Function::And, {x, y}); };
    auto either = [](Tensor x, Tensor y) { return graph::map(Function::Or, {x, y}); };
    auto negate = [](Tensor x) { return graph::map(Function::Not, {x}); };
    auto count = [&](Tensor x) { return sum(graph::convert(x, b.getF32Type()), rowDims); };

    labels = graph::convert(labels, b.getI64Type());
    Tensor classes = graph::iotaAlong(b, logits.shape(), classDim);
    Tensor isLabel = graph::equal(classes, spread(labels));
    Tensor own =
        spread(sum(graph::select(isLabel, logits, graph::fullLike(logits, 0)), {classDim}));
    Tensor isBeaten =
        either(logits < own, both(graph::equal(logits, own), classes > spread(labels)));
    Tensor ahead = sum(negate(either(isLabel, isBeaten)), {classDim});
    Tensor counts = negate(graph::equal(labels, graph::integer(b, metric.ignoreIndex)));
    Tensor isClass = both(labels > -1, labels < static_cast<double>(logits.shape().back()));
    const std::vector<std::string> names = metric.names();
    for (auto [name, k] : llvm::zip(names, metric.k)) {
      Tensor hits = both(both(counts, isClass), ahead < static_cast<double>(k));
      graph::OutputOp::create(b, name,
                              graph::map(Function::Ratio, {count(hits), count(counts)}).value());
    }
  }

  const Recipe::Eval &eval;
  graph::Builder &b;
  /// The model's outputs, and the inputs whose names they leave free.
  std::map<std::string, mlir::Value> values;
  std::set<std::string> added;
};

} // namespace

void buildEvalOutputs(const Recipe::Eval &eval, graph::Builder &b, const Model::Outputs &outputs,
                      const std::map<std::string, mlir::Value> &inputs) {
  EvalOutputBuilder(eval, b, outputs, inputs).build();
}

} // namespace dtc
