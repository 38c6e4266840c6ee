#include "runtime/train/feed.h"

#include "formats/plan/programs.h"
#include "runtime/data/fingerprint.h"
#include "runtime/data/loader.h"
#include "runtime/run/changes.h"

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
  if (stored.shape != wanted.shape || !canStandFor(stored.dtype, wanted.dtype))
    throw InputError("{}: field '{}': an example is {}, but the model's input '{}' is {}{}",
                     pipeline.path(), field, stored.str(), input.name, wanted.str(),
                     stored.shape == wanted.shape ? ", and converting could change values" : "");
  return stored;
}

} // namespace

Feed::Feed(const Executor &executor, const fb::ProgramT &program, Catalog &catalog, Split split)
    : program_(program) {
  const Recipe::Data &table = catalog.table();
  Pipeline pipeline = catalog.pipeline(split);
  std::vector<InputLoader> inputs;
  std::set<std::string> wanted;
  for (const auto &input : program.inputs) {
    const std::string field = table.fieldOf(input->name);
    inputs.emplace_back(*input, executor.mesh(), executor.ranks().rank(), program.batch_size, field,
                        matchField(*input, pipeline, field));
    wanted.insert(field);
  }
  batches_ =
      std::make_unique<Batches>(catalog, split, std::move(pipeline), wanted, program.batch_size);
  batches_->dropDamaged(executor.ranks(), table.options->workers);
  loader_ = std::make_unique<Loader>(*batches_, std::move(inputs), table.options->workers,
                                     table.options->prefetch);
}

Feed::~Feed() = default;

const Examples &Feed::order() const { return batches_->examples(); }

void Feed::prepare(int64_t batch) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point begin = Clock::now();
  parts_ = &loader_->wait(batch).parts;
  waitSeconds_ += std::chrono::duration<double>(Clock::now() - begin).count();
  if (partsLeft_ = parts_->size(); partsLeft_ == 0)
    loader_->release();
}

void Feed::prepareFilled(int64_t number, std::optional<int64_t> filler) {
  Batches::Batch batch = *(*batches_)[number];
  if (filler)
    std::fill(batch.rows.begin() + batch.count, batch.rows.end(), order().rowAt(*filler));
  const std::vector<InputLoader> &inputs = loader_->inputs();
  filled_.clear();
  for (const InputLoader &input : inputs)
    filled_.emplace_back(input.bytes());
  Batches::Maker maker(*batches_);
  for (const int64_t row : loader_->rows()) {
    if (row >= batch.count && !filler)
      break;
    const Record &record = maker.make(batch, row);
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i].place(row, record.fields.at(inputs[i].field()), filled_[i].data());
  }
  parts_ = &filled_;
  partsLeft_ = filled_.size();
}

void Feed::load(size_t input, std::byte *part) {
  std::ranges::copy((*parts_)[input], part);
  // The CPU runs the whole step next, during which the buffers can be filled again.
  if (--partsLeft_ > 0)
    return;
  if (parts_ == &filled_)
    filled_.clear();
  else
    loader_->release();
}

std::optional<std::string> Feed::placeOfRow(int64_t batch, int64_t row,
                                            const std::string &input) const {
  const auto found = std::ranges::find(loader_->inputs(), input, &InputLoader::input);
  if (found == loader_->inputs().end())
    return std::nullopt;
  const std::string &field = found->field();
  return batches_->pipeline().placeOf(
      Batches::Maker(*batches_).sourceOf(*(*batches_)[batch], row, field), field);
}

std::string Feed::placeOfBatch(int64_t step) const {
  return fmt::format("{}: a batch at step {}", batches_->pipeline().path(), step);
}

Feeds::Feeds(const Executor &executor, const Recipe &recipe, const Options &options)
    : catalog_(std::make_unique<Catalog>(recipe.data,
                                         Catalog::Options{.earlierRun = options.earlierRun,
                                                          .seed = recipe.seed,
                                                          .warns = executor.ranks().rank() == 0})) {
  const fb::PlanT &plan = executor.plan();
  if (options.training)
    training.emplace(executor, trainingProgram(plan), *catalog_, Split::Training);
  if (recipe.data.validates())
    validation.emplace(executor, *evaluationProgram(plan), *catalog_, Split::Validation);
  if (catalog_->has(Split::Test))
    test.emplace(executor, *evaluationProgram(plan), *catalog_, Split::Test);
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
    for (const auto &[field, checksum] : fingerprintOf(catalog_->dataset(split), feed.order()))
      all[key][field] = digitsOf(checksum);
  };
  if (training)
    add("data.train", Split::Training, *training);
  if (training && validation)
    add("data.validation", Split::Validation, *validation);
  return all;
}

} // namespace dtc
