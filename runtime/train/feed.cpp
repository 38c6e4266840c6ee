#include "runtime/train/feed.h"

#include <algorithm>
#include <chrono>

namespace dtc {

Feed::Feed(Executor &executor, const fb::ProgramT &program, const Recipe::Data &data,
           const std::string &path)
    : executor_(executor), program_(program), path_(path),
      examples_(openDataset(data.format, path)), shuffle_(data.shuffle) {
  for (const auto &input : program.inputs) {
    const InputLoader &loader =
        loaders_.emplace_back(*input, executor.mesh(), executor.ranks().rank(), examples_.dataset(),
                              data.fieldOf(input->name));
    examples_.dataset().prepare(loader.field());
  }
}

void Feed::startTrainingBatch(const Scalars &scalars, std::optional<int64_t> shuffleSeed) {
  std::vector<int64_t> rows(program_.batch_size);
  examples_.trainingBatch(scalars.step, shuffleSeed, rows);
  start(scalars, std::move(rows));
}

int64_t Feed::startEvaluationBatch(Scalars scalars, int64_t first) {
  std::vector<int64_t> rows(program_.batch_size);
  const int64_t count = examples_.evaluationBatch(first, rows);
  scalars.rows = count;
  start(scalars, std::move(rows));
  return count;
}

void Feed::start(const Scalars &scalars, std::vector<int64_t> rows) {
  executor_.start(program_, scalars, [&](size_t input, std::byte *bytes) {
    const auto begin = std::chrono::steady_clock::now();
    loaders_[input].load(rows, bytes);
    waitSeconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
  });
  unfinished_.push_back({scalars.step, std::move(rows)});
}

std::vector<std::vector<double>> Feed::finishBatch() {
  Results results = executor_.finish();
  const Batch batch = std::move(unfinished_.front());
  unfinished_.pop_front();
  if (results.failed)
    throw explain(*results.failed, batch);
  return std::move(results.outputs);
}

InputError Feed::explain(const FailedCheck &failed, const Batch &batch) const {
  const std::string &source = failed.check->source;
  const std::string cause =
      source.empty() ? failed.cause : fmt::format("{} (checked at {})", failed.cause, source);
  const auto loader = std::ranges::find(loaders_, failed.check->input, &InputLoader::input);
  if (loader == loaders_.end() || failed.row < 0 || failed.row >= std::ssize(batch.rows))
    return InputError("{}: a batch at step {}: {}", path_, batch.step, cause);
  return InputError("{}: row {} of '{}': {}", examples_.dataset().fileOf(loader->field()),
                    batch.rows[failed.row], loader->field(), cause);
}

Feeds::Feeds(Executor &executor, const Recipe &recipe, const Options &options) {
  const Recipe::Data &data = recipe.data;
  if (options.training)
    training.emplace(executor, *executor.plan().train, data, data.train);
  if (!data.validation.empty())
    validation.emplace(executor, *executor.plan().evaluate, data, data.validation);
  if (!data.test.empty())
    test.emplace(executor, *executor.plan().evaluate, data, data.test);
}

// Arrays and IDX files name neither words nor classes.
void Feeds::keepNames(const std::string & /*run*/) const {}

} // namespace dtc
