#include "runtime/train/feed.h"

#include <algorithm>

namespace dtc {

Feed::Feed(Executor &executor, const fb::ProgramT &program, const Recipe::Data &data,
           const std::string &path)
    : executor_(executor), program_(program), path_(path),
      examples_(openDataset(data.format, path)), rows_(program.batch_size) {
  for (const auto &input : program.inputs) {
    const InputLoader &loader =
        loaders_.emplace_back(*input, executor.mesh(), executor.ranks().rank(), examples_.dataset(),
                              data.fieldOf(input->name));
    examples_.dataset().prepare(loader.field());
    staging_.resize(std::max(std::ssize(staging_), loader.span().bytes()));
  }
}

void Feed::runTrainingBatch(const Scalars &scalars, std::optional<int64_t> shuffleSeed) {
  examples_.trainingBatch(scalars.step, shuffleSeed, rows_);
  run(scalars);
}

int64_t Feed::runEvaluationBatch(Scalars scalars, int64_t first) {
  const int64_t count = examples_.evaluationBatch(first, rows_);
  scalars.rows = count;
  run(scalars);
  return count;
}

void Feed::run(const Scalars &scalars) {
  for (InputLoader &loader : loaders_) {
    loader.load(rows_, staging_.data());
    executor_.device().write(loader.span().offset(),
                             std::span(staging_).first(loader.span().bytes()));
  }
  executor_.run(program_, scalars);
  if (const std::optional<FailedCheck> failed = executor_.failedCheck(program_))
    throw explain(*failed, scalars.step);
}

InputError Feed::explain(const FailedCheck &failed, int64_t step) const {
  const std::string &source = failed.check->source;
  const std::string cause =
      source.empty() ? failed.cause : fmt::format("{} (checked at {})", failed.cause, source);
  const auto loader = std::ranges::find(loaders_, failed.check->input, &InputLoader::input);
  if (loader == loaders_.end() || failed.row < 0 || failed.row >= std::ssize(rows_))
    return InputError("{}: a batch at step {}: {}", path_, step, cause);
  return InputError("{}: row {} of '{}': {}", examples_.dataset().fileOf(loader->field()),
                    rows_[failed.row], loader->field(), cause);
}

} // namespace dtc
