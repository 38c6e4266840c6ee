// From the outputs of an evaluation program to metrics and predictions.
#pragma once

#include "runtime/run/batch_source.h"
#include "runtime/run/retrieval.h"

namespace dtc {

/// Turns the outputs of `evaluate` for the batches of a set into the metrics of the whole set.
class Totals {
public:
  /// `program` and `eval` outlive this.
  Totals(const fb::ProgramT &program, const Recipe::Eval &eval, int64_t examples, Group &ranks);

  /// Takes the next batch, of which `rows` are real.
  void add(const Outputs &outputs, int64_t rows);
  /// Every rank calls this, once.
  Metrics finish() const;

private:
  /// A retrieval metric, and where its operands are among the program's outputs.
  struct Search {
    size_t queries;
    size_t keys;
    std::optional<size_t> labels;
    int64_t width;
    Retrieval retrieval;
  };

  const fb::ProgramT &program_;
  const Recipe::Eval &eval_;
  /// Of each output after the latest batch. A scalar one covers all batches so far.
  std::vector<double> values_;
  std::vector<Search> searches_;
};

/// The names in what Totals::finish returns.
std::vector<std::string> metricNames(const fb::ProgramT &program, const Recipe::Eval &eval);

/// A tensor of the model's with a row for each example.
struct Rows {
  /// Its place among the program's outputs.
  size_t output = 0;
  /// For one batch, in the model's own type.
  TensorSpec spec;
};
Rows findRows(const fb::ProgramT &program, const std::string &name);

/// `eval.outputs`. Throws an InputError if there are none.
const std::vector<std::string> &outputsToPredict(const Recipe::Eval &eval);
/// As `findRows`, with the type that predictions for so many examples have: 16-bit floats are f32.
Rows findPrediction(const fb::ProgramT &program, const std::string &name, int64_t examples);
/// Appends the first `rows` of one batch's output to `bytes`, as rows of a tensor of `spec`.
void appendRows(const std::vector<double> &output, int64_t rows, const TensorSpec &spec,
                std::vector<std::byte> &bytes);

} // namespace dtc
