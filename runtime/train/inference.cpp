#include "runtime/train/inference.h"

#include "runtime/run/evaluation.h"
#include "runtime/run/run.h"
#include "runtime/train/feed.h"
#include "runtime/train/metrics_file.h"
#include "runtime/train/outputs.h"

namespace dtc {
namespace {

/// A safetensors file with a row for each example in each tensor, filled a batch at a time.
class PredictionFile {
public:
  PredictionFile(const std::string &path, const fb::ProgramT &program,
                 const std::vector<std::string> &names, const data::Examples &examples)
      : file_(path), examples_(examples), batchSize_(program.batch_size) {
    for (const std::string &name : names) {
      const auto [output, spec] = findPrediction(program, name, examples.size());
      columns_.push_back({{name, spec}, output});
    }
    // With the widest elements first, every tensor is aligned for readers that map the file.
    std::ranges::stable_sort(columns_, std::greater<>(), [](const Column &column) {
      return bytesOf(column.entry.second.dtype);
    });
    std::vector<SafetensorsWriter::Entry> entries;
    std::ranges::transform(columns_, std::back_inserter(entries), &Column::entry);
    const std::string header = SafetensorsWriter::headerOf(entries);
    file_.write(header);
    int64_t offset = std::ssize(header);
    for (Column &column : columns_)
      column.offset = std::exchange(offset, offset + column.entry.second.bytes());
  }

  void add(const Outputs &outputs, int64_t rows) {
    for (Column &column : columns_) {
      const TensorSpec &spec = column.entry.second;
      const int64_t rowBytes = spec.bytes() / spec.shape[0];
      std::vector<std::byte> bytes;
      appendRows(outputs[column.output], rows, spec, bytes);
      // The rows of a batch are neighbours in the data, unless they are contiguous streams.
      for (int64_t first = 0, end = 1; first < rows; first = end++) {
        while (end < rows && positionOf(end) == positionOf(end - 1) + 1)
          ++end;
        file_.seek(column.offset + positionOf(first) * rowBytes);
        file_.write(&bytes[first * rowBytes], (end - first) * rowBytes);
      }
    }
    ++batch_;
  }

  void commit() { file_.commit(); }

private:
  struct Column {
    SafetensorsWriter::Entry entry;
    size_t output = 0;
    /// Where its first row goes in the file.
    int64_t offset = 0;
  };

  int64_t positionOf(int64_t row) const { return examples_.evaluatedAt(batch_, row, batchSize_); }

  AtomicFile file_;
  const data::Examples &examples_;
  int64_t batchSize_;
  int64_t batch_ = 0;
  std::vector<Column> columns_;
};

/// The splits to run on, in order.
std::vector<std::string> chooseSplits(const Recipe::Data &data, const RunOptions &options) {
  std::vector<std::string> splits;
  if (data.validates() && options.split != "test")
    splits.emplace_back("validation");
  if (!data.test.empty() && options.split != "validation")
    splits.emplace_back("test");
  if (splits.empty())
    throw data.error(options.split == "validation" ? "data.validation" : "data.test",
                     "missing, so there is nothing to run the model on");
  return splits;
}

ExitStatus predict(Run &run, Feed &feed, const Rank &rank) {
  const std::string &path = run.options().predict;
  std::optional<PredictionFile> file;
  if (rank.ranks.rank() == 0)
    file.emplace(path, feed.program(), run.recipe().eval.outputs, feed.order());
  auto add = [&](const Outputs &outputs, int64_t rows) {
    if (file)
      file->add(outputs, rows);
  };
  if (!run.forEachBatch(feed, add, rank.stopRequested))
    return ExitStatus::Interrupted;
  if (file) {
    file->commit();
    fmt::print("Wrote the outputs for {} examples to {}\n", feed.examples(), path);
  }
  return ExitStatus::Done;
}

} // namespace

ExitStatus infer(const fb::PlanT &plan, const RunOptions &options, const Rank &rank) {
  Settings settings = Settings::of(plan, options);
  Recipe::Data &data = settings.recipe.data;
  const std::vector<std::string> splits = chooseSplits(data, options);
  requireNotInRecipe(options.predict, settings.recipe.toToml());
  // A set that is not used need not exist on this host.
  if (!options.split.empty() && !options.from.empty())
    (options.split == "test" ? data.validation : data.test).clear();
  if (options.split == "test")
    data.validationFraction.reset();
  if (!options.evaluate)
    outputsToPredict(settings.recipe.eval);

  Run run(plan, options, std::move(settings), rank.ranks);
  Feeds feeds(run.executor(), run.recipe(),
              {.training = false, .earlierRun = run.checkpoints().earlierRun()});
  run.loadForEvaluation(feeds.fingerprints());
  auto feedOf = [&](const std::string &split) -> Feed & {
    return split == "test" ? *feeds.test : *feeds.validation;
  };

  if (!options.evaluate)
    return predict(run, feedOf(splits.back()), rank);
  for (const std::string &split : splits) {
    Feed &feed = feedOf(split);
    const std::optional<Metrics> metrics = run.evaluate(feed, rank.stopRequested);
    if (!metrics)
      return ExitStatus::Interrupted;
    const Record record{split, run.progress().step, {{"examples", feed.examples()}}, *metrics};
    if (rank.ranks.rank() == 0)
      fmt::print("{}\n", record.toJson());
  }
  return ExitStatus::Done;
}

} // namespace dtc
