#include "runtime/train/reporter.h"

#include "formats/plan/output_names.h"
#include "support/text.h"

#include <bit>
#include <cmath>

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

Reporter::Reporter(const RunFolder &folder, Run run, std::optional<int> terminalColumns)
    : run_(std::move(run)), console_(terminalColumns), loss_(run_.log.window, run_.log.smoothing),
      file_(folder.metricsPath(), run_.start.step > run_.start.inheritedSteps ? run_.start.step : 0,
            [this](const Record &record) { return replay(record); }) {}

void Reporter::begin(const RunFolder &folder) {
  const Progress &start = run_.start;
  if (const int64_t own = start.step - start.inheritedSteps; stepsReplayed_ < own)
    note(fmt::format("{} has only {} of the {} steps so far; the means leave the others out",
                     folder.metricsPath(), stepsReplayed_, own));
  writeFileAtomically(folder.recipePath(), start.recipe);
  if (run_.log.tensorboard)
    tensorboard_.emplace(folder.tensorboardPath(), start.step)
        .appendText(start.step, "recipe", "```toml\n" + start.recipe + "```");
}

double Reporter::epochsAt(int64_t step) const {
  const DataOrder &data = run_.start.data;
  return static_cast<double>(step - data.start) / static_cast<double>(data.stepsPerEpoch());
}

int64_t Reporter::epochOf(int64_t step) const {
  return (step - run_.start.data.start - 1) / run_.start.data.stepsPerEpoch() + 1;
}

bool Reporter::endsEpoch(int64_t step) const {
  return (step - run_.start.data.start) % run_.start.data.stepsPerEpoch() == 0;
}

void Reporter::tally(const Metrics &metrics, bool isSkipped) {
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
    return record.step < run_.start.step || run_.start.isValidated;
  if (record.split != "train")
    return true;
  ++stepsReplayed_;
  tally(record.values, record.isSkipped);
  if (endsEpoch(record.step))
    epochMeans_.take();
  for (const auto &hyperparameter : run_.hyperparameters)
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
  for (const auto &[key, value] : run_.hyperparameters) {
    const auto [logged, isNew] = loggedHyperparameters_.try_emplace(key, value);
    if (std::exchange(logged->second, value) != value || isNew || run_.log.hyperparameters)
      record.values.emplace_back(key, value);
  }
}

void Reporter::trained(const StepReport &report) {
  const int64_t step = report.step;
  ++stepsDone_;
  stepSeconds_ += report.seconds;
  dataSeconds_ += report.dataSeconds;
  tally(report.metrics, report.isSkipped);
  Record record{"train", step, {{"epoch", epochOf(step)}}, report.metrics, report.isSkipped};
  record.values.insert(record.values.end(), {{"smoothed_loss", loss_.smoothed()},
                                             {"windowed_loss", loss_.windowed()},
                                             {"lifetime_loss", loss_.lifetime()},
                                             {"fractional_epoch", epochsAt(step)},
                                             {"step_ms", milliseconds(report.seconds)},
                                             {"data_ms", milliseconds(report.dataSeconds)}});
  addHyperparameters(record);
  append(record);

  showWarnings(report);
  if (console_.wantsProgress() || step == run_.lastStep)
    showProgress(report);
  if (endsEpoch(step)) {
    const Record epoch{"epoch", step, record.counts, epochMeans_.take()};
    append(epoch);
    console_.print(fmt::format("epoch {}  step {}{}", epochOf(step), step, listed(epoch.values)));
  }
}

void Reporter::showProgress(const StepReport &report) {
  const int64_t step = report.step;
  const double left =
      static_cast<double>(run_.lastStep - step) * static_cast<double>(run_.start.data.batchSize);
  console_.showProgress(static_cast<double>(step) / static_cast<double>(run_.lastStep),
                        fmt::format("step {}/{}  loss {:#.4g}  lr {:.2e}  {:.0f} ex/s  {} left",
                                    step, run_.lastStep, loss_.windowed(),
                                    valueOf(report.metrics, "lr"), examplesPerSecond(),
                                    formatDuration(left / examplesPerSecond())));
}

// A warning that comes at every step shows the 1st, 2nd, 4th, 8th... time.
void Reporter::showWarnings(const StepReport &report) {
  for (const StepReport::Warning &warning : report.warnings)
    if (const uint64_t times = ++warnings_[warning.kind]; std::has_single_bit(times))
      warn(fmt::format("step {}: {}{}", report.step, warning.text,
                       times == 1 ? "" : fmt::format(" ({} times so far)", times)));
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
             : static_cast<double>(stepsDone_ * run_.start.data.batchSize) / stepSeconds_;
}

} // namespace dtc
