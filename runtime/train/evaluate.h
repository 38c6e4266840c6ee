#pragma once

#include "runtime/launch/job.h"
#include "runtime/train/feed.h"
#include "runtime/train/metrics.h"
#include "runtime/train/retrieval.h"

namespace dtc {

/// Gets the elements of each output for one batch, and how many of its rows are real.
using BatchVisitor =
    FunctionRef<void(const std::vector<std::vector<double>> &outputs, int64_t rows)>;

/// Runs the plan's `evaluate` program over all of the feed's data, in order. Returns false if a
/// signal ended that early, which all ranks then agree on.
bool forEachBatch(Feed &feed, const Scalars &scalars, const Rank &rank, BatchVisitor visit);

/// Turns the outputs of `evaluate` for the batches of a set into the metrics of the whole set.
class Totals {
public:
  /// `program` and `eval` outlive this.
  Totals(const fb::ProgramT &program, const Recipe::Eval &eval, int64_t examples, Group &ranks);

  /// Takes the next batch, of which `rows` are real.
  void add(const std::vector<std::vector<double>> &outputs, int64_t rows);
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
  std::vector<std::vector<double>> sums_;
  std::vector<Search> searches_;
};

/// The loss, the model's metrics and those of `eval`; nothing after a signal. Each example counts
/// once, whatever the batch size and the number of ranks.
std::optional<Metrics> evaluate(Feed &feed, const Scalars &scalars, const Recipe::Eval &eval,
                                const Rank &rank);

/// The names in what `evaluate` returns.
std::vector<std::string> metricNames(const fb::ProgramT &program, const Recipe::Eval &eval);

/// A tensor of the model's with a row for each example.
struct Rows {
  /// Its place among the program's outputs.
  size_t output = 0;
  /// For one batch, in the model's own type.
  TensorSpec spec;
};
Rows findRows(const fb::ProgramT &program, const std::string &name);

} // namespace dtc
