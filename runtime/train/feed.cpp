#include "runtime/train/feed.h"

#include "runtime/data/fingerprint.h"
#include "runtime/data/loader.h"
#include "runtime/data/resources.h"
#include "runtime/train/changes.h"
#include "support/convert.h"

#include <chrono>
#include <fmt/format.h>

namespace dtc {
namespace {

using namespace data;

/// Throws unless the field exists, has the input's shape, and has a type that converts to the
/// input's without loss or from float to float.
const TensorSpec &matchField(const fb::TensorT &input, Pipeline &pipeline,
                             const std::string &field) {
  const Fields &fields = pipeline.fields();
  const auto found = fields.find(field);
  if (found == fields.end()) {
    std::vector<std::string> names;
    names.reserve(fields.size());
    for (const auto &known : fields)
      names.push_back(known.first);
    throw InputError("{}: field '{}': the data has only '{}'; data.inputs says which of them feeds "
                     "the model's input '{}'",
                     pipeline.path(), field, fmt::join(names, "', '"), input.name);
  }
  const TensorSpec &stored = found->second;
  const TensorSpec wanted{toDType(input.dtype), {input.shape.begin() + 1, input.shape.end()}};
  const bool converts =
      isLossless(stored.dtype, wanted.dtype) || (isFloat(stored.dtype) && isFloat(wanted.dtype));
  if (stored.shape != wanted.shape || !converts)
    throw InputError("{}: field '{}': an example is {}, but the model's input '{}' is {}{}",
                     pipeline.path(), field, stored.str(), input.name, wanted.str(),
                     stored.shape == wanted.shape ? ", and converting could change values" : "");
  return stored;
}

} // namespace

Feed::Feed(Executor &executor, const fb::ProgramT &program, Catalog &catalog, Split split)
    : executor_(executor), program_(program) {
  const Recipe &recipe = catalog.recipe();
  Pipeline pipeline = catalog.pipeline(split);
  std::vector<InputLoader> inputs;
  std::set<std::string> wanted;
  for (const auto &input : program.inputs) {
    const std::string field = recipe.data.fieldOf(input->name);
    inputs.emplace_back(*input, executor.mesh(), executor.ranks().rank(), program.batch_size, field,
                        matchField(*input, pipeline, field));
    wanted.insert(field);
  }
  batches_ =
      std::make_unique<Batches>(catalog, split, std::move(pipeline), wanted, program.batch_size);
  batches_->dropDamaged(executor.ranks(), workersOf(recipe));
  loader_ = std::make_unique<Loader>(*batches_, std::move(inputs), workersOf(recipe),
                                     recipe.data.options->prefetch);
}

Feed::~Feed() = default;

const Examples &Feed::examples() const { return batches_->examples(); }

void Feed::startTrainingBatch(const Scalars &scalars) {
  const int64_t batch = scalars.step - scalars.dataStart - 1;
  Scalars numbered = scalars;
  numbered.batchIndex = batch % scalars.stepsPerEpoch;
  start(numbered, batch);
}

int64_t Feed::startEvaluationBatch(Scalars scalars, int64_t first) {
  const int64_t count = std::min(program_.batch_size, examples().size() - first);
  scalars.rows = count;
  scalars.batchIndex = first / program_.batch_size;
  start(scalars, scalars.batchIndex);
  return count;
}

void Feed::start(const Scalars &scalars, int64_t batch) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point begin = Clock::now();
  std::string fault;
  try {
    loader_->wait(batch);
  } catch (const InputError &error) {
    fault = error.what();
  }
  waitSeconds_ += std::chrono::duration<double>(Clock::now() - begin).count();
  // Each rank reads its own rows, and none may begin a step that another cannot.
  if (Group &ranks = executor_.ranks(); ranks.any(!fault.empty()))
    for (const std::string &each : ranks.gather(fault))
      if (!each.empty())
        throw BadBatch("{}", each);
  const Loader::Loaded &loaded = loader_->wait(batch);

  // The CPU runs the whole step inside `start`, during which the buffers can be filled again.
  size_t uncopied = loaded.parts.size();
  if (uncopied == 0)
    loader_->release();
  executor_.start(program_, scalars, [&](size_t input, std::byte *bytes) {
    std::ranges::copy(loaded.parts[input], bytes);
    if (--uncopied == 0)
      loader_->release();
  });
  unfinished_.push_back({scalars.step, batch});
}

std::vector<std::vector<double>> Feed::finishBatch() {
  Results results = executor_.finish();
  const Started started = unfinished_.front();
  unfinished_.pop_front();
  if (results.failed)
    throw explain(*results.failed, started);
  return std::move(results.outputs);
}

void Feed::abandonBatches() {
  for (; !unfinished_.empty(); unfinished_.pop_front())
    executor_.finish();
}

BadBatch Feed::explain(const FailedCheck &failed, const Started &started) const {
  // A schedule checks its keys against the run's length, which only a step knows.
  if (failed.cause.starts_with("schedule."))
    return BadBatch("{}", failed.cause);
  const std::string &source = failed.check->source;
  const std::string cause =
      source.empty() ? failed.cause : fmt::format("{} (checked at {})", failed.cause, source);
  const Pipeline &pipeline = batches_->pipeline();
  const auto input = std::ranges::find(loader_->inputs(), failed.check->input, &InputLoader::input);
  if (input == loader_->inputs().end() || failed.row < 0 || failed.row >= program_.batch_size)
    return BadBatch("{}: a batch at step {}: {}", pipeline.path(), started.step, cause);
  const int64_t row =
      Batches::Maker(*batches_).sourceOf(*(*batches_)[started.batch], failed.row, input->field());
  return BadBatch("{}: {}", pipeline.placeOf(row, input->field()), cause);
}

Feeds::Feeds(Executor &executor, const Recipe &recipe, const Options &options)
    : catalog_(std::make_unique<Catalog>(recipe,
                                         Catalog::Options{.earlierRun = options.earlierRun,
                                                          .warns = executor.ranks().rank() == 0})) {
  const fb::PlanT &plan = executor.plan();
  if (options.training)
    training.emplace(executor, *plan.train, *catalog_, Split::Training);
  if (recipe.data.validates())
    validation.emplace(executor, *plan.evaluate, *catalog_, Split::Validation);
  if (catalog_->has(Split::Test))
    test.emplace(executor, *plan.evaluate, *catalog_, Split::Test);
  // A run keeps the names of its classes even if no reader has needed them.
  if (options.training)
    catalog_->names().classes();
}

Feeds::~Feeds() = default;

std::map<std::string, std::string> Feeds::names() const { return catalog_->names().files(); }

Fingerprints Feeds::fingerprints() const {
  Fingerprints all;
  for (const auto &[file, text] : names())
    all[file == Names::kClassesFile ? Changes::kClasses : Changes::kWords][file] =
        digitsOf(checksumOf(text.data(), std::ssize(text)));
  auto add = [&](const char *key, Split split, const Feed &feed) {
    for (const auto &[field, checksum] : fingerprintOf(catalog_->dataset(split), feed.examples()))
      all[key][field] = digitsOf(checksum);
  };
  if (training)
    add("data.train", Split::Training, *training);
  if (training && validation)
    add("data.validation", Split::Validation, *validation);
  return all;
}

} // namespace dtc
