#include "api/cpp/own_loop.h"

#include "api/cpp/batch_runner.h"
#include "api/cpp/ranks.h"
#include "formats/plan/plan_file.h"
#include "runtime/train/evaluate.h"
#include "runtime/train/step_report.h"
#include "support/nearest_name.h"

#include <algorithm>
#include <filesystem>

namespace dtc::api {
namespace {

OwnLoop::Options checked(OwnLoop::Options options) {
  constexpr int kMaxThreads = 4096;
  constexpr int64_t kMaxSteps = int64_t{1} << 31;
  if (options.threads && (*options.threads < 1 || *options.threads > kMaxThreads))
    throw InputError("Options::threads: expected 1 to {}, but found {}", kMaxThreads,
                     *options.threads);
  if (const int64_t steps = options.stepsPerEpoch.value_or(1); steps < 1 || steps > kMaxSteps)
    throw InputError("Options::stepsPerEpoch: expected 1 to {}, but found {}", kMaxSteps, steps);
  if (options.resume && options.out.empty())
    throw InputError("Options::resume: needs Options::out, the folder to resume from");
  return options;
}

RunOptions runOptionsOf(const fb::PlanT &plan, const std::string &path,
                        const OwnLoop::Options &options) {
  const Recipe recipe = Settings::of(plan, path, options.overrides).recipe;
  for (const std::string &key : recipe.keysDifferingFrom(Recipe::parse(plan.recipe, path)))
    if (recipe.useOf(key) == KeyUse::Loop)
      throw recipe.error(key, "a session does not use this key, since the loop is its caller's");
  return {.plan = path,
          .out = options.out,
          .overrides = options.overrides,
          .resume = options.resume,
          .accept = options.accept,
          .from = options.from};
}

std::string offloadFolder(const OwnLoop::Options &options, const Recipe &recipe) {
  if (!recipe.memory.offloadDir.empty())
    return recipe.memory.offloadDir;
  return options.out.empty() ? std::filesystem::temp_directory_path().string() : options.out;
}

bool countsEpochs(const fb::ProgramT &program) {
  return std::ranges::any_of(program.scalars, [](const auto &scalar) {
    return scalar->name == "steps_per_epoch" || scalar->name == "batch_index";
  });
}

} // namespace

OwnLoop::OwnLoop(std::string path, Options options)
    : path_(std::move(path)), options_(checked(std::move(options))), plan_(readPlan(path_)),
      ranks_(ranksFor(plan_, path_, solo_)),
      keeper_(plan_, runOptionsOf(plan_, path_, options_), ranks_), settings_(keeper_.settings()),
      executor_(plan_, ranks_,
                {.path = path_,
                 .threads = options_.threads,
                 .offloadFolder = offloadFolder(options_, settings_.recipe)}) {
  applyHyperparameters();
  setUpState();
}

DataOrder OwnLoop::dataOrder() const {
  const Recipe &recipe = settings_.recipe;
  if (!recipe.train.length)
    throw recipe.error("train.steps", "missing; give train.steps or train.epochs");
  if (!options_.stepsPerEpoch && (recipe.train.length->inEpochs || countsEpochs(*plan_.train)))
    throw InputError("{}: its length, its schedule or its model counts in epochs; say how long one "
                     "is with Options::stepsPerEpoch",
                     path_);
  const int64_t batchSize = plan_.train->batch_size;
  return {.seed = recipe.seed,
          .batchSize = batchSize,
          .examples = options_.stepsPerEpoch.value_or(1) * batchSize};
}

void OwnLoop::setUpState() {
  Start start = keeper_.start(executor_, {dataOrder()});
  if (!options_.out.empty())
    saver_.emplace(executor_, CheckpointStore::ofRun(options_.out), std::move(start.references),
                   settings_.recipe.save.keep);
  keeper_.begin(start);
  if (start.isResumed)
    savedStep_ = start.progress.step;
  progress_ = std::move(start.progress);
}

void OwnLoop::applyHyperparameters() {
  for (const auto &[key, value] : settings_.allHyperparameters(plan_))
    executor_.setHyperparameter(key, value);
}

void OwnLoop::setHyperparameter(const std::string &key, double value) {
  std::vector<std::string> known;
  known.reserve(plan_.hyperparameters.size());
  for (const auto &hyperparameter : plan_.hyperparameters)
    known.push_back(hyperparameter->key);
  if (std::ranges::count(known, key) == 0)
    throw InputError("{}: {}: the plan has no such hyperparameter{}", path_, key,
                     didYouMean(key, known));
  keeper_.override(fmt::format("{}={}", key, Setting{value}.str()));
  progress_.recipe = settings_.recipe.toToml();
  applyHyperparameters();
}

MetricValues OwnLoop::step(const Batch &batch) {
  if (progress_.step >= progress_.totalSteps)
    throw InputError("{}: all {} steps are done; for more, set train.steps", path_,
                     progress_.totalSteps);
  const fb::ProgramT &train = *plan_.train;
  BatchRunner runner(executor_, train, batch);
  if (runner.examples().value_or(train.batch_size) != train.batch_size)
    throw InputError("batch: it has {} examples, but a step takes {}", *runner.examples(),
                     train.batch_size);
  Scalars scalars = scalarsAt(progress_);
  scalars.step = progress_.step + 1;
  scalars.batchIndex = (progress_.step - scalars.dataStart) % scalars.stepsPerEpoch;
  const StepReport report =
      StepReport::of(scalars.step, train, runner.run(scalars, /*first=*/0, train.batch_size));
  ++progress_.step;
  progress_.skippedInARow = report.isSkipped ? progress_.skippedInARow + 1 : 0;
  for (const StepReport::Warning &warning : report.warnings)
    if (ranks_.rank() == 0 && warned_.insert(warning.kind).second)
      fmt::print(stderr, "warning: step {}: {}\n", report.step, warning.text);
  if (report.failure)
    throw RunError("step {}: {}", report.step, *report.failure);
  MetricValues metrics(report.metrics.begin(), report.metrics.end());
  if (report.isSkipped)
    metrics["skipped"] = 1;
  return metrics;
}

int64_t OwnLoop::countToEvaluate(const Batch &examples) {
  if (!plan_.evaluate)
    throw InputError("{}: the plan was compiled with nothing to evaluate; set eval.batch_size, and "
                     "compile it again",
                     path_);
  const int64_t count = BatchRunner(executor_, *plan_.evaluate, examples)
                            .examples()
                            .value_or(plan_.evaluate->batch_size);
  if (count == 0)
    throw InputError("batch: it has no examples");
  return count;
}

void OwnLoop::evaluateInBatches(const Batch &examples,
                                FunctionRef<void(const Outputs &, int64_t)> visit) {
  const int64_t count = countToEvaluate(examples), size = plan_.evaluate->batch_size;
  BatchRunner runner(executor_, *plan_.evaluate, examples);
  Scalars scalars = scalarsAt(progress_);
  for (int64_t first = 0; first < count; first += size, ++scalars.batchIndex) {
    scalars.rows = std::min(size, count - first);
    visit(runner.run(scalars, first, *scalars.rows), *scalars.rows);
  }
}

MetricValues OwnLoop::evaluate(const Batch &examples) {
  const int64_t count = countToEvaluate(examples);
  Totals totals(*plan_.evaluate, settings_.recipe.eval, count, ranks_);
  evaluateInBatches(examples,
                    [&](const Outputs &outputs, int64_t rows) { totals.add(outputs, rows); });
  const auto metrics = totals.finish();
  return {metrics.begin(), metrics.end()};
}

std::map<std::string, Tensor> OwnLoop::predict(const Batch &examples) {
  const Recipe &recipe = settings_.recipe;
  if (recipe.eval.outputs.empty())
    throw recipe.error("eval.outputs", "missing; compile the plan with the names of the model's "
                                       "tensors that are to be returned");
  std::map<std::string, Tensor> tensors;
  evaluateInBatches(examples, [&](const Outputs &outputs, int64_t rows) {
    for (const std::string &name :
         std::set(recipe.eval.outputs.begin(), recipe.eval.outputs.end())) {
      auto [output, spec] = findRows(*plan_.evaluate, name);
      spec.shape[0] = rows;
      Tensor &tensor = tensors[name];
      tensor.values.insert(tensor.values.end(), outputs[output].begin(),
                           outputs[output].begin() + spec.elements());
      spec.shape[0] += tensor.shape.empty() ? 0 : tensor.shape[0];
      tensor.shape = std::move(spec.shape);
    }
  });
  return tensors;
}

Tensor OwnLoop::read(const std::string &name) const {
  std::vector<std::string> known;
  for (const auto &state : plan_.state) {
    if (state->role != fb::Role::Parameter && state->role != fb::Role::Buffer)
      continue;
    if (state->tensor->name == name || std::ranges::count(state->aliases, name) > 0)
      return {state->tensor->shape, executor_.readValues(*state->tensor)};
    known.push_back(state->tensor->name);
  }
  throw InputError("{}: the model has no parameter or buffer '{}'{}", path_, name,
                   didYouMean(name, known));
}

std::string OwnLoop::save() {
  if (!saver_)
    throw InputError("Session::save: needs Options::out, the folder to save in");
  if (savedStep_ != progress_.step)
    keeper_.save(*saver_, progress_, /*inBackground=*/false);
  savedStep_ = progress_.step;
  return saver_->store().pathOf(progress_.step);
}

} // namespace dtc::api
