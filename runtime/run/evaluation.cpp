#include "runtime/run/evaluation.h"

#include "formats/plan/output_names.h"

#include <algorithm>
#include <cmath>

namespace dtc {
namespace {

using Kind = Recipe::Eval::Metric::Kind;

bool isScalar(const fb::TensorT &output) { return !output.name.starts_with(kRowsPrefix); }

} // namespace

Rows findRows(const fb::ProgramT &program, const std::string &name) {
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const fb::TensorT &output = *program.outputs[i];
    if (isScalar(output))
      continue;
    const std::string rest = output.name.substr(kRowsPrefix.size());
    const size_t slash = rest.find('/');
    const std::optional<DType> dtype = parseDType(rest.substr(0, slash));
    if (dtype && rest.substr(slash + 1) == name)
      return {i, {*dtype, output.shape}};
  }
  throw InputError("output '{}': the plan is invalid: its recipe asks for this, but it lacks it",
                   name);
}

const std::vector<std::string> &outputsToPredict(const Recipe::Eval &eval) {
  if (eval.outputs.empty())
    throw eval.error("eval.outputs", "missing; compile the plan with the names of the model's "
                                     "tensors that are to be predicted");
  return eval.outputs;
}

Rows findPrediction(const fb::ProgramT &program, const std::string &name, int64_t examples) {
  Rows rows = findRows(program, name);
  rows.spec.shape[0] = examples;
  if (rows.spec.dtype == DType::F16 || rows.spec.dtype == DType::BF16)
    rows.spec.dtype = DType::F32;
  return rows;
}

void appendRows(const std::vector<double> &output, int64_t rows, const TensorSpec &spec,
                std::vector<std::byte> &bytes) {
  const int64_t count = spec.elements() / spec.shape[0] * rows, before = std::ssize(bytes);
  bytes.resize(before + count * bytesOf(spec.dtype));
  convertElements(DType::F64, output.data(), spec.dtype, bytes.data() + before, count);
}

Totals::Totals(const fb::ProgramT &program, const Recipe::Eval &eval, int64_t examples,
               Group &ranks)
    : program_(program), eval_(eval), values_(program.outputs.size()) {
  for (const Recipe::Eval::Metric &metric : eval.metrics) {
    if (metric.kind != Kind::Retrieval)
      continue;
    const Rows keys = findRows(program, metric.operands[1]);
    const int64_t width = keys.spec.elements() / program.batch_size;
    std::optional<size_t> labels;
    if (metric.operands.size() > 2)
      labels = findRows(program, metric.operands[2]).output;
    searches_.push_back({findRows(program, metric.operands[0]).output, keys.output, labels, width,
                         Retrieval(metric, examples, width, ranks)});
  }
}

void Totals::add(const Outputs &outputs, int64_t rows) {
  for (size_t i = 0; i < values_.size(); ++i)
    values_[i] = outputs[i].front();
  for (Search &search : searches_)
    search.retrieval.add(std::span(outputs[search.queries]).first(rows * search.width),
                         std::span(outputs[search.keys]).first(rows * search.width),
                         search.labels ? std::span(outputs[*search.labels]).first(rows)
                                       : std::span<const double>());
}

Metrics Totals::finish() const {
  Metrics metrics;
  for (size_t i = 0; i < values_.size(); ++i)
    if (const fb::TensorT &output = *program_.outputs[i]; isScalar(output))
      metrics.emplace_back(output.name, values_[i]);
  for (const Recipe::Eval::Metric &metric : eval_.metrics)
    if (metric.kind == Kind::Perplexity)
      metrics.emplace_back(metric.names().front(), std::exp(valueOf(metrics, metric.operands[0])));
  for (const Search &search : searches_)
    std::ranges::copy(search.retrieval.finish(), std::back_inserter(metrics));
  return metrics;
}

std::vector<std::string> metricNames(const fb::ProgramT &program, const Recipe::Eval &eval) {
  std::vector<std::string> names;
  for (const auto &output : program.outputs)
    if (isScalar(*output))
      names.push_back(output->name);
  // Top-k is computed by the program, and so is among its outputs.
  for (const Recipe::Eval::Metric &metric : eval.metrics)
    if (metric.kind != Kind::TopK)
      std::ranges::copy(metric.names(), std::back_inserter(names));
  return names;
}

} // namespace dtc
