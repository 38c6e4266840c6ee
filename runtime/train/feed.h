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

  /// Runs the program on the batch of `scalars.step`, which is shuffled by `shuffleSeed` if given.
  /// Data that fails one of the program's checks is an InputError, here and below.
  void runTrainingBatch(const Scalars &scalars, std::optional<int64_t> shuffleSeed);
  /// Runs the program on the examples from `first` on, and returns how many it took.
  int64_t runEvaluationBatch(Scalars scalars, int64_t first);

private:
  void run(const Scalars &scalars);
  InputError explain(const FailedCheck &failed, int64_t step) const;

  Executor &executor_;
  const fb::ProgramT &program_;
  std::string path_;
  Examples examples_;
  std::vector<InputLoader> loaders_;
  /// The data set's rows of the current batch.
  std::vector<int64_t> rows_;
  std::vector<std::byte> staging_;
};

} // namespace dtc
