#include "runtime/train/reporter.h"

#include "formats/plan/output_names.h"
#include "runtime/device/cuda/cuda_device.h"
#include "support/text.h"

#include <cmath>
#include <filesystem>

namespace dtc {
namespace {

std::string listed(const Metrics &metrics) {
  std::string text;
  for (const auto &[name, value] : metrics)
    text += fmt::format("  {} {:#.4g}", name, value);
  return text;
}

double milliseconds(double seconds) { return std::round(seconds * 1e7) / 1e4; }

} // namespace

Reporter::Reporter(const RunFolder &folder, Course course, std::optional<int> terminalColumns)
    : course_(std::move(course)), console_(terminalColumns),
      loss_(course_.log.window, course_.log.smoothing),
      file_(folder.metricsPath(),
            course_.start.step > course_.start.inheritedSteps ? course_.start.step : 0,
            [this](const Record &record) { return replay(record); }) {}

void Reporter::begin(Run &run, const std::string &origin) {
  const RunFolder &folder = *run.checkpoints().folder();
  const Progress &start = course_.start;
  if (const int64_t own = start.step - start.inheritedSteps; stepsReplayed_ < own)
    note(fmt::format("{} has only {} of the {} steps so far; the means leave the others out",
                     folder.metricsPath(), stepsReplayed_, own));
  writeFileAtomically(folder.recipePath(), start.recipe);
  if (course_.log.tensorboard)
    tensorboard_.emplace(folder.tensorboardPath(), start.step)
        .appendText(start.step, "recipe", "```toml\n" + start.recipe + "```");
  std::filesystem::remove(folder.summaryPath());
  describeMachine(run);
  if (!origin.empty())
    note(origin);
}

void Reporter::describeMachine(Run &run) {
  const fb::PlanT &plan = run.plan();
  const int ranks = run.ranks().size();
  note(fmt::format("Training {} steps of {} examples on {} rank{} ({}; {} planned)",
                   course_.start.totalSteps, course_.start.data.batchSize, ranks,
                   ranks == 1 ? "" : "s", run.executor().device().description(),
                   formatBytes(plan.arena_bytes)));
  if (plan.target->kind == fb::TargetKind::Cuda)
    for (const cuda::LoadedLibrary &library : cuda::loadedLibraries())
      note(fmt::format("Using {} {} ({})", library.name, library.version, library.path));
  else if (const std::optional<std::string> gpu = cuda::findGpu())
    warn(fmt::format("{}: the plan runs on the CPU, though this host has a GPU ({}); compile with "
                     "--target cuda to use it",
                     run.options().plan, *gpu));
}

void Reporter::end(Run &run, bool isInterrupted, double seconds) {
  const Progress &progress = run.progress();
  if (const std::optional<Progress::Best> &best = progress.best)
    note(fmt::format("The best {} is {:#.4g}, in {}", best->metric, best->value,
                     run.checkpoints().pathOf(best->step)));
  if (progress.step == progress.totalSteps && !isInterrupted)
    note(fmt::format("Done in {}; the weights are in {}", formatDuration(seconds),
                     run.checkpoints().pathOf(progress.step)));
  else
    note(fmt::format("Stopped after step {} of {}; --resume continues from there", progress.step,
                     progress.totalSteps));
}

double Reporter::epochsAt(int64_t step) const {
  const DataOrder &data = course_.start.data;
  return static_cast<double>(step - data.start) / static_cast<double>(data.stepsPerEpoch());
}

int64_t Reporter::epochOf(int64_t step) const {
  return (step - course_.start.data.start - 1) / course_.start.data.stepsPerEpoch() + 1;
}

bool Reporter::endsEpoch(int64_t step) const {
  return (step - course_.start.data.start) % course_.start.data.stepsPerEpoch() == 0;
}

void Reporter::addToMeans(const Metrics &metrics, bool isSkipped) {
  Metrics ofModel = metrics;
  std::erase_if(ofModel, [&](const auto &metric) {
    return isReservedName(metric.first) || (isSkipped && !std::isfinite(metric.second));
  });
  epochMeans_.add(ofModel);
  loss_.add(valueOf(metrics, "loss"));
}

// The file holds each number exactly, so a resumed run's means are those of an unbroken one.
bool Reporter::replay(const Record &record) {
  if (record.split == "validation")
    return record.step < course_.start.step || course_.start.isValidated;
  if (record.split != "train")
    return true;
  ++stepsReplayed_;
  addToMeans(record.values, record.isSkipped);
  if (endsEpoch(record.step))
    epochMeans_.take();
  for (const auto &hyperparameter : course_.hyperparameters)
    if (const double value = valueOf(record.values, hyperparameter.first); !std::isnan(value))
      loggedHyperparameters_[hyperparameter.first] = value;
  return true;
}

void Reporter::append(const Record &record) {
  file_.append(record);
  if (tensorboard_)
    tensorboard_->append(record);
}

void Reporter::addHyperparameters(Record &record) {
  for (const auto &[key, value] : course_.hyperparameters) {
    const auto [logged, isNew] = loggedHyperparameters_.try_emplace(key, value);
    if (std::exchange(logged->second, value) != value || isNew || course_.log.hyperparameters)
      record.values.emplace_back(key, value);
  }
}

void Reporter::trained(const StepReport &report) {
  const int64_t step = report.step;
  ++stepsDone_;
  stepSeconds_ += report.seconds;
  dataSeconds_ += report.dataSeconds;
  addToMeans(report.metrics, report.isSkipped);
  Record record{"train", step, {{"epoch", epochOf(step)}}, report.metrics, report.isSkipped};
  record.values.insert(record.values.end(), {{"smoothed_loss", loss_.smoothed()},
                                             {"windowed_loss", loss_.windowed()},
                                             {"lifetime_loss", loss_.lifetime()},
                                             {"fractional_epoch", epochsAt(step)},
                                             {"step_ms", milliseconds(report.seconds)},
                                             {"data_ms", milliseconds(report.dataSeconds)}});
  addHyperparameters(record);
  append(record);

  for (const StepReport::Warning &warning : report.warnings)
    warn(warning.text);
  if (console_.wantsProgress() || step == course_.lastStep)
    showProgress(report);
  if (endsEpoch(step)) {
    const Record epoch{"epoch", step, record.counts, epochMeans_.take()};
    append(epoch);
    console_.print(fmt::format("epoch {}  step {}{}", epochOf(step), step, listed(epoch.values)));
  }
}

void Reporter::showProgress(const StepReport &report) {
  const int64_t step = report.step;
  const double left = static_cast<double>(course_.lastStep - step) *
                      static_cast<double>(course_.start.data.batchSize);
  console_.showProgress(static_cast<double>(step) / static_cast<double>(course_.lastStep),
                        fmt::format("step {}/{}  loss {:#.4g}  lr {:.2e}  {:.0f} ex/s  {} left",
                                    step, course_.lastStep, loss_.windowed(),
                                    valueOf(report.metrics, "lr"), examplesPerSecond(),
                                    formatDuration(left / examplesPerSecond())));
}

void Reporter::evaluated(const std::string &split, int64_t step, const Metrics &metrics,
                         int64_t examples, std::optional<int64_t> bestStep) {
  Record record{split, step, {{"epoch", epochOf(step)}, {"examples", examples}}, metrics};
  if (bestStep)
    record.counts.emplace_back("best_step", *bestStep);
  append(record);
  console_.print(fmt::format("{}  step {}{}{}  examples {}", split, bestStep.value_or(step),
                             bestStep ? " (the best)" : "", listed(metrics), examples));
}

void Reporter::sync() {
  file_.sync();
  if (tensorboard_)
    tensorboard_->flush();
}

double Reporter::examplesPerSecond() const {
  return stepsDone_ == 0
             ? 0
             : static_cast<double>(stepsDone_ * course_.start.data.batchSize) / stepSeconds_;
}

} // namespace dtc
