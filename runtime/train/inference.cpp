#include "runtime/train/inference.h"

#include "runtime/train/evaluate.h"
#include "runtime/train/metrics_file.h"
#include "runtime/train/outputs.h"
#include "runtime/train/settings.h"
#include "runtime/train/start.h"
#include "support/convert.h"

#include <filesystem>

namespace dtc {
namespace {

/// A safetensors file with a row for each example in each tensor, filled a batch at a time.
class PredictionFile {
public:
  PredictionFile(const std::string &path, const fb::ProgramT &program,
                 const std::vector<std::string> &names, const data::Examples &examples)
      : file_(path), examples_(examples), batchSize_(program.batch_size) {
    for (const std::string &name : names) {
      auto [output, spec] = findRows(program, name);
      spec.shape[0] = examples.size();
      if (spec.dtype == DType::F16 || spec.dtype == DType::BF16)
        spec.dtype = DType::F32;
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

  void add(const std::vector<std::vector<double>> &outputs, int64_t rows) {
    for (Column &column : columns_) {
      const TensorSpec &spec = column.entry.second;
      const int64_t count = spec.elements() / spec.shape[0] * rows;
      const int64_t rowBytes = spec.bytes() / spec.shape[0];
      std::vector<std::byte> bytes(rows * rowBytes);
      convertElements(DType::F64, outputs[column.output].data(), spec.dtype, bytes.data(), count);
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
std::vector<std::string> chooseSplits(const Recipe &recipe, const RunOptions &options) {
  std::vector<std::string> splits;
  if (recipe.data.validates() && options.split != "test")
    splits.emplace_back("validation");
  if (!recipe.data.test.empty() && options.split != "validation")
    splits.emplace_back("test");
  if (splits.empty())
    throw recipe.error(options.split == "validation" ? "data.validation" : "data.test",
                       "missing, so there is nothing to run the model on");
  return splits;
}

ExitStatus predict(Feed &feed, const Scalars &scalars, const Recipe &recipe,
                   const std::string &path, const Rank &rank) {
  const int64_t examples = feed.examples().size();
  std::optional<PredictionFile> file;
  if (rank.ranks.rank() == 0)
    file.emplace(path, feed.program(), recipe.eval.outputs, feed.examples());
  auto add = [&](const std::vector<std::vector<double>> &outputs, int64_t rows) {
    if (file)
      file->add(outputs, rows);
  };
  if (!forEachBatch(feed, scalars, rank, add))
    return ExitStatus::Interrupted;
  if (file) {
    file->commit();
    fmt::print("Wrote the outputs for {} examples to {}\n", examples, path);
  }
  return ExitStatus::Done;
}

} // namespace

ExitStatus infer(const fb::PlanT &plan, const RunOptions &options, const Rank &rank) {
  Recipe recipe = Settings::of(plan, options.plan, options.overrides).recipe;
  const std::vector<std::string> splits = chooseSplits(recipe, options);
  requireNotInRecipe(options.predict, recipe.toToml());
  // A set that is not used need not exist on this host.
  if (!options.split.empty() && !options.from.empty())
    (options.split == "test" ? recipe.data.validation : recipe.data.test).clear();
  if (options.split == "test")
    recipe.data.validationFraction.reset();
  if (!options.evaluate && recipe.eval.outputs.empty())
    throw recipe.error("eval.outputs", "missing; compile the plan with the names of the model's "
                                       "tensors that are to be written");
  const std::string checkpoint =
      options.from.empty() ? "" : agreeOnCheckpoint(options.from, rank.ranks);
  const std::string &scratch = recipe.memory.offloadDir;
  Executor executor(plan, rank.ranks,
                    {.path = options.plan,
                     .threads = options.threads,
                     .offloadFolder = scratch.empty()
                                          ? std::filesystem::temp_directory_path().string()
                                          : scratch});
  Feeds feeds(executor, recipe,
              {.training = false,
               .earlierRun = {checkpoint.empty() ? "" : runHolding(checkpoint),
                              data::EarlierRun::Use::Evaluate}});
  const Progress progress =
      Starter(executor, recipe, {feeds.fingerprints()}).forEvaluation(checkpoint);
  auto feedOf = [&](const std::string &split) -> Feed & {
    return split == "test" ? *feeds.test : *feeds.validation;
  };

  if (!options.evaluate)
    return predict(feedOf(splits.back()), scalarsAt(progress), recipe, options.predict, rank);
  for (const std::string &split : splits) {
    Feed &feed = feedOf(split);
    const std::optional<Metrics> metrics = evaluate(feed, scalarsAt(progress), recipe.eval, rank);
    if (!metrics)
      return ExitStatus::Interrupted;
    const Record record{split, progress.step, {{"examples", feed.examples().size()}}, *metrics};
    if (rank.ranks.rank() == 0)
      fmt::print("{}\n", record.toJson());
  }
  return ExitStatus::Done;
}

} // namespace dtc
