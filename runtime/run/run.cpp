#include "runtime/run/run.h"

#include "runtime/executor/tensors.h"
#include "runtime/run/evaluation.h"
#include "runtime/run/filler_rows.h"
#include "support/nearest_name.h"

#include <bit>
#include <filesystem>

namespace dtc {
namespace {

constexpr int64_t kMostSkippedInARow = 50;

std::string offloadFolder(const Recipe::Memory &memory, const std::string &out) {
  if (!memory.offloadDir.empty())
    return memory.offloadDir;
  return out.empty() ? std::filesystem::temp_directory_path().string() : out;
}

BadBatch explain(const FailedCheck &failed, const BatchSource &batches, int64_t batch,
                 int64_t step) {
  // A schedule checks its keys against the run's length, which only a step knows.
  if (failed.cause.starts_with("schedule."))
    return BadBatch("{}", failed.cause);
  const fb::CheckT &check = *failed.check;
  std::optional<std::string> place;
  if (failed.row >= 0 && failed.row < batches.program().batch_size)
    place = batches.placeOfRow(batch, failed.row, check.input);
  return BadBatch("{}: {}{}", place ? *place : batches.placeOfBatch(step), failed.cause,
                  check.source.empty() ? "" : fmt::format(" (checked at {})", check.source));
}

} // namespace

Run::Run(const fb::PlanT &plan, RunOptions options, Settings settings, Group &ranks)
    : options_(std::move(options)), settings_(std::move(settings)),
      executor_(plan, ranks,
                {.path = options_.plan,
                 .threads = options_.threads,
                 .offloadFolder = offloadFolder(recipe().memory, options_.out)}),
      checkpoints_(executor_, options_, settings_) {
  for (const auto &[key, value] : settings_.hyperparameters)
    executor_.setHyperparameter(key, value);
}

std::vector<std::string> Run::begin(Start start) {
  checkpoints_.begin(start);
  progress_ = std::move(start.progress);
  start.warnings.insert(start.warnings.begin(), settings_.warnings.begin(),
                        settings_.warnings.end());
  return std::move(start.warnings);
}

void Run::loadForEvaluation(Fingerprints numbering) {
  progress_ = checkpoints_.startEvaluation(std::move(numbering));
  weightsStep_ = progress_.step;
}

void Run::loadWeights(int64_t step) {
  checkpoints_.loadWeights(step);
  weightsStep_ = step;
}

void Run::launch(BatchSource &batches, const Scalars &scalars, int64_t batch) {
  std::string fault;
  try {
    batches.prepare(batch);
  } catch (const InputError &error) {
    fault = error.what();
  }
  // Each rank reads its own rows, and none may begin a step that another cannot.
  if (ranks().any(!fault.empty()))
    for (const std::string &each : ranks().gather(fault))
      if (!each.empty())
        throw BadBatch("{}", each);
  executor_.start(batches.program(), scalars,
                  [&](size_t input, std::byte *part) { batches.load(input, part); });
  unfinished_.push_back({&batches, batch, scalars.step});
}

Outputs Run::finishLaunch() {
  Results results = executor_.finish();
  const Launch launch = unfinished_.front();
  unfinished_.pop_front();
  if (results.failed)
    throw explain(*results.failed, *launch.batches, launch.batch, launch.step);
  return std::move(results.outputs);
}

void Run::dropLaunches() {
  for (; !unfinished_.empty(); unfinished_.pop_front())
    executor_.finish();
}

StepReport Run::step(BatchSource &batches) {
  startStep(batches);
  StepReport report = finishStep();
  if (report.failure)
    throw RunError("step {}: {}", report.step, *report.failure);
  return report;
}

void Run::startStep(BatchSource &batches) {
  if (weightsStep_ || needsRecovery_)
    throw std::logic_error("the state is not that of the last step");
  Scalars scalars = scalarsAt(progress_);
  scalars.step = progress_.step + unfinishedSteps() + 1;
  if (scalars.step > progress_.totalSteps)
    throw InputError("{}: all {} steps are done; for more, set train.steps", options_.plan,
                     progress_.totalSteps);
  const int64_t batch = scalars.step - scalars.dataStart - 1;
  scalars.batchIndex = batch % scalars.stepsPerEpoch;
  launch(batches, scalars, batch);
}

StepReport Run::finishStep() {
  const fb::ProgramT &program = unfinished_.front().batches->program();
  Outputs outputs;
  try {
    outputs = finishLaunch();
  } catch (const BadBatch &) {
    needsRecovery_ = !unfinished_.empty();
    dropLaunches();
    throw;
  }
  StepReport report = StepReport::of(++progress_.step, program, outputs);
  progress_.isValidated = isWritten_ = false;
  progress_.skippedInARow = report.isSkipped ? progress_.skippedInARow + 1 : 0;
  if (progress_.skippedInARow >= kMostSkippedInARow)
    report.failure = fmt::format("{} steps in a row have overflowed in f16 and were skipped; check "
                                 "the data for values that are not finite, or use bf16",
                                 progress_.skippedInARow);
  thinOutWarnings(report);
  return report;
}

// A warning that comes at every step is reported the 1st, 2nd, 4th, 8th... time.
void Run::thinOutWarnings(StepReport &report) {
  for (StepReport::Warning &warning : std::exchange(report.warnings, {}))
    if (const uint64_t times = ++warningCounts_[warning.kind]; std::has_single_bit(times)) {
      warning.text = fmt::format("step {}: {}{}", report.step, warning.text,
                                 times == 1 ? "" : fmt::format(" ({} times so far)", times));
      report.warnings.push_back(std::move(warning));
    }
}

// The same steps give the same bits, so the result is as if the run had stopped in time. To check
// each batch before the next step starts would instead leave the GPU idle between all steps.
void Run::recover(BatchSource &batches, const StopFlag &stop) {
  const Progress good = progress_, saved = checkpoints_.reload();
  progress_.step = saved.step;
  progress_.skippedInARow = saved.skippedInARow;
  progress_.isValidated = saved.isValidated;
  needsRecovery_ = false;
  while (progress_.step < good.step && !ranks().any(stop))
    step(batches);
  if (progress_.step == good.step)
    progress_ = good;
}

// One test is not enough for a run, since first values of zero may hide the filler's effect.
void Run::testFiller(BatchSource &batches, const Progress &progress) {
  constexpr int64_t kFirstTrials = 8, kLaterTrials = 2;
  const int64_t trials = testedSizes_.contains(batches.examples()) ? kLaterTrials : kFirstTrials;
  requireHarmlessFiller(batches, recipe(), trials, [&](BatchSource &last) {
    Outputs found;
    launchAll(last, progress, [&](const Outputs &outputs, int64_t) { found = outputs; }, {});
    return found;
  });
  testedSizes_.insert(batches.examples());
}

bool Run::forEachBatch(BatchSource &batches, BatchVisitor visit, const StopFlag &stop) {
  testFiller(batches, progress_);
  return launchAll(batches, progress_, visit, stop);
}

bool Run::launchAll(BatchSource &batches, const Progress &progress, BatchVisitor visit,
                    const StopFlag &stop) {
  const int64_t examples = batches.examples(), size = batches.program().batch_size;
  auto rowsOf = [&](int64_t batch) { return std::min(size, examples - batch * size); };
  auto finishOne = [&] {
    const int64_t rows = rowsOf(unfinished_.front().batch);
    visit(finishLaunch(), rows);
  };
  Scalars scalars = scalarsAt(progress);
  scalars.step = std::max<int64_t>(weightsStep_.value_or(progress.step), 1);
  try {
    for (; rowsOf(scalars.batchIndex) > 0 && !ranks().any(stop); ++scalars.batchIndex) {
      scalars.rows = rowsOf(scalars.batchIndex);
      launch(batches, scalars, scalars.batchIndex);
      if (isBusy())
        finishOne();
    }
    while (!unfinished_.empty())
      finishOne();
  } catch (const BadBatch &) {
    dropLaunches();
    throw;
  }
  return rowsOf(scalars.batchIndex) <= 0;
}

std::optional<Metrics> Run::evaluate(BatchSource &batches, const StopFlag &stop) {
  Totals totals(batches.program(), recipe().eval, batches.examples(), ranks());
  auto add = [&](const Outputs &outputs, int64_t rows) { totals.add(outputs, rows); };
  if (!forEachBatch(batches, add, stop))
    return std::nullopt;
  return totals.finish();
}

std::map<std::string, HostTensor> Run::predict(BatchSource &batches) {
  std::map<std::string, HostTensor> tensors;
  std::map<std::string, size_t> places;
  for (const std::string &name : outputsToPredict(recipe().eval)) {
    auto [output, spec] = findPrediction(batches.program(), name, batches.examples());
    tensors[name].spec = std::move(spec);
    places[name] = output;
  }
  forEachBatch(batches, [&](const Outputs &outputs, int64_t rows) {
    for (auto &[name, tensor] : tensors)
      appendRows(outputs[places.at(name)], rows, tensor.spec, tensor.bytes);
  });
  return tensors;
}

bool Run::recordValidation(const Metrics &metrics) {
  progress_.isValidated = true;
  const std::optional<Recipe::Save::Best> &rule = recipe().save.best;
  if (!rule)
    return false;
  const double value = valueOf(metrics, rule->metric);
  const std::optional<Progress::Best> &best = progress_.best;
  if (!std::isfinite(value) ||
      (best && (rule->maximizes ? value <= best->value : value >= best->value)))
    return false;
  progress_.best = {rule->metric, rule->maximizes, progress_.step, value};
  return true;
}

void Run::setHyperparameter(const std::string &key, double value) {
  auto keyOfEntry = [](const auto &entry) -> const std::string & { return entry->key; };
  const auto &all = plan().hyperparameters;
  const auto found = std::ranges::find(all, key, keyOfEntry);
  if (found == all.end()) {
    std::vector<std::string> known(all.size());
    std::ranges::transform(all, known.begin(), keyOfEntry);
    throw InputError("{}: {}: the plan has no such hyperparameter{}", options_.plan, key,
                     didYouMean(key, known));
  }
  // Reading the recipe again takes longer than a small step, so it waits for the next save if it
  // cannot fail. Its reader checks the numbers of [train], and leaves the others to their guards.
  if (std::isfinite(value) && satisfiesGuards(**found, value) && recipe().find(key) &&
      !key.starts_with("train.")) {
    unrecorded_[key] = value;
  } else {
    addOverrides({{key, value}});
    unrecorded_.erase(key);
  }
  executor_.setHyperparameter(key, value);
}

void Run::addOverrides(const std::map<std::string, double> &hyperparameters) {
  Overrides overrides = settings_.overrides;
  for (const auto &[key, value] : hyperparameters)
    addOverride(overrides, fmt::format("{}={}", key, Setting{value}.str()));
  settings_ = Settings::of(plan(), options_.plan, overrides);
  progress_.recipe = recipe().toToml();
}

const fb::StateT &Run::findState(const std::string &name) const {
  std::vector<std::string> known;
  for (const auto &state : plan().state) {
    // State with owners exists only on those ranks.
    if (!Manifest::holds(state->role) || !state->tensor->owners.empty())
      continue;
    if (state->tensor->name == name || std::ranges::count(state->aliases, name) > 0)
      return *state;
    known.push_back(state->tensor->name);
  }
  throw InputError("{}: the model has no parameter or buffer '{}'{}", options_.plan, name,
                   didYouMean(name, known));
}

HostTensor Run::read(const std::string &name) const {
  const fb::TensorT &tensor = *findState(name).tensor;
  return {specOf(tensor), readWhole(executor_, tensor)};
}

void Run::write(const std::string &name, const HostArray &values) {
  const fb::StateT &target = findState(name);
  const TensorSpec spec = specOf(*target.tensor);
  if (values.count != spec.elements() || !canStandFor(values.dtype, spec.dtype))
    throw InputError("{}: '{}' is {}, and cannot take {} elements of {}", options_.plan, name,
                     spec.str(), values.count, nameOf(values.dtype));
  checkpoints_.stopReferringTo(target.tensor->name);
  std::vector<std::byte> whole(spec.bytes());
  convertElements(values.dtype, values.data, spec.dtype, whole.data(), values.count);
  writeWhole(executor_, *target.tensor, whole);
  for (const auto &state : plan().state) {
    if (state->role != fb::Role::Copy || state->master != target.tensor->name)
      continue;
    const TensorSpec copy = specOf(*state->tensor);
    std::vector<std::byte> rounded(copy.bytes());
    convertElements(spec.dtype, whole.data(), copy.dtype, rounded.data(), values.count);
    writeWhole(executor_, *state->tensor, rounded);
  }
  isWritten_ = true;
}

std::string Run::save(bool inBackground) {
  if (options_.out.empty() || weightsStep_ || needsRecovery_ || !unfinished_.empty())
    throw std::logic_error("there is no folder, or no step to save");
  const bool isSaved = checkpoints_.savedStep() == progress_.step;
  if (isSaved && isWritten_)
    throw InputError("{}: this step is saved already, with the state from before it was written; "
                     "save after the next step",
                     checkpoints_.pathOf(progress_.step));
  if (!unrecorded_.empty())
    addOverrides(std::exchange(unrecorded_, {}));
  if (isSaved)
    checkpoints_.amend(progress_);
  else
    checkpoints_.save(progress_, inBackground);
  isWritten_ = false;
  return checkpoints_.pathOf(progress_.step);
}

} // namespace dtc
