#pragma once

#include "frontends/recipe/recipe.h"
#include "runtime/data/examples.h"
#include "runtime/data/input_loader.h"
#include "runtime/executor/executor.h"

namespace dtc {

/// Runs one program of the plan on batches of one data set. Each rank reads only its own rows.
class Feed {
public:
  /// Opens the data at `path`, and throws an InputError unless it fits the program's inputs.
  Feed(Executor &executor, const fb::ProgramT &program, const Recipe::Data &data,
       const std::string &path);

  const fb::ProgramT &program() const { return program_; }
  const Examples &examples() const { return examples_; }

  /// Starts the program on the batch of `scalars.step`, which is shuffled by `shuffleSeed` if
  /// given.
  void startTrainingBatch(const Scalars &scalars, std::optional<int64_t> shuffleSeed);
  /// Starts the program on the batch of `scalars.step`.
  void startTrainingBatch(const Scalars &scalars) {
    startTrainingBatch(scalars, shuffle_ ? std::optional(scalars.seed) : std::nullopt);
  }
  /// Starts the program on the examples from `first` on, and returns how many it took.
  int64_t startEvaluationBatch(Scalars scalars, int64_t first);

  /// The batches that are started and not finished. Only one feed at a time may have any.
  int64_t unfinished() const { return std::ssize(unfinished_); }
  /// Whether a batch must be finished before another starts.
  bool isFull() const { return unfinished() > executor_.device().runsAhead(); }
  /// Waits for the oldest of them, and returns the elements of each output. Data that fails one of
  /// the program's checks is an InputError.
  std::vector<std::vector<double>> finishBatch();

  /// How long starting batches has waited for their data since the last call.
  double takeWaitSeconds() { return std::exchange(waitSeconds_, 0); }

private:
  struct Batch {
    int64_t step;
    /// The data set's rows.
    std::vector<int64_t> rows;
  };

  void start(const Scalars &scalars, std::vector<int64_t> rows);
  InputError explain(const FailedCheck &failed, const Batch &batch) const;

  Executor &executor_;
  const fb::ProgramT &program_;
  std::string path_;
  Examples examples_;
  std::vector<InputLoader> loaders_;
  std::deque<Batch> unfinished_;
  bool shuffle_;
  double waitSeconds_ = 0;
};

/// The feeds of the data that a recipe names. Every rank constructs them.
class Feeds {
public:
  struct Options {
    /// Without it, `data.train` is opened only as far as evaluation needs it.
    bool training = true;
    /// The folder of the run whose state this one starts from, which may be its own. The words and
    /// the classes that it kept keep their numbers.
    std::string earlierRun;
  };

  /// `recipe` outlives the feeds.
  Feeds(Executor &executor, const Recipe &recipe, const Options &options);

  /// Writes the vocabulary and the classes' names, if the data has any, into a run's folder.
  void keepNames(const std::string &run) const;

  std::optional<Feed> training;
  std::optional<Feed> validation;
  std::optional<Feed> test;
};

} // namespace dtc
