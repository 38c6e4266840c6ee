#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/data/earlier_run.h"
#include "runtime/data/examples.h"
#include "runtime/executor/executor.h"

namespace dtc {

namespace data {
class Batches;
class Catalog;
class Loader;
enum class Split : uint8_t;
} // namespace data

/// A batch cannot be read, or the model refuses one of its values. All ranks throw this together,
/// and the batch has changed no state, so they can still save.
class BadBatch : public InputError {
public:
  using InputError::InputError;
};

/// Runs one program of the plan on batches of one data set. Each rank reads only its own rows, and
/// reads them ahead of time.
class Feed {
public:
  /// Throws an InputError unless the data fits the program's inputs.
  Feed(Executor &executor, const fb::ProgramT &program, data::Catalog &catalog, data::Split split);
  ~Feed();

  const fb::ProgramT &program() const { return program_; }
  const data::Examples &examples() const;

  /// Starts the program on the batch of `scalars.step`.
  void startTrainingBatch(const Scalars &scalars);
  /// Starts the program on the examples that follow the `first`, which fill whole batches. Returns
  /// how many it took.
  int64_t startEvaluationBatch(Scalars scalars, int64_t first);

  /// The batches that are started and not finished. Only one feed at a time may have any.
  int64_t unfinished() const { return std::ssize(unfinished_); }
  /// Whether a batch must be finished before another starts.
  bool isFull() const { return unfinished() > executor_.device().runsAhead(); }
  /// Waits for the oldest of them, and returns the elements of each output. Data that fails one of
  /// the program's checks is a BadBatch.
  std::vector<std::vector<double>> finishBatch();

  /// Waits for all of them, and drops their results.
  void abandonBatches();

  /// How long starting batches has waited for their data since the last call.
  double takeWaitSeconds() { return std::exchange(waitSeconds_, 0); }

private:
  struct Started {
    int64_t step;
    int64_t batch;
  };

  void start(const Scalars &scalars, int64_t batch);
  BadBatch explain(const FailedCheck &failed, const Started &started) const;

  Executor &executor_;
  const fb::ProgramT &program_;
  std::unique_ptr<data::Batches> batches_;
  std::unique_ptr<data::Loader> loader_;
  std::deque<Started> unfinished_;
  double waitSeconds_ = 0;
};

/// The feeds of the data that a recipe names. Every rank constructs them.
class Feeds {
  /// First, since the feeds read through it until they are gone.
  std::unique_ptr<data::Catalog> catalog_;

public:
  struct Options {
    /// Without it, `data.train` is opened only as far as evaluation needs it.
    bool training = true;
    data::EarlierRun earlierRun;
  };

  /// `recipe` outlives the feeds.
  Feeds(Executor &executor, const Recipe &recipe, const Options &options);
  ~Feeds();

  /// The files in which a run keeps the vocabulary and the classes' names, if the data has any.
  std::map<std::string, std::string> names() const;
  /// Of those lists and, if the job trains, of its training and validation data, which this reads.
  Fingerprints fingerprints() const;

  std::optional<Feed> training;
  std::optional<Feed> validation;
  std::optional<Feed> test;
};

} // namespace dtc
