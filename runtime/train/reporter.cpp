#include "runtime/train/reporter.h"

#include "support/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fmt/core.h>

namespace dtc {
namespace {

constexpr std::array<std::string_view, 6> kReserved = {"split",   "step",     "epoch",
                                                       "step_ms", "examples", "windowed_loss"};

std::string listed(const Metrics &metrics) {
  std::string text;
  for (const auto &[name, value] : metrics)
    text += fmt::format("  {} {:#.4g}", name, value);
  return text;
}

} // namespace

bool Reporter::isReserved(std::string_view name) { return std::ranges::count(kReserved, name) > 0; }

Reporter::Reporter(const std::string &metricsPath, const Run &run,
                   std::optional<int> terminalColumns)
    : run_(run), console_(terminalColumns), windowedLoss_(run.window),
      file_(metricsPath, run.startStep, [this](const Record &record) { replay(record); }) {
  if (stepsReplayed_ < run.startStep)
    note(fmt::format("{} has only {} of the {} steps so far; the means leave the others out",
                     metricsPath, stepsReplayed_, run.startStep));
}

double Reporter::tally(const Metrics &metrics) {
  Metrics ofModel = metrics;
  std::erase_if(
      ofModel, [](const auto &metric) { return metric.first == "lr" || isReserved(metric.first); });
  epochMeans_.add(ofModel);
  return windowedLoss_.add(valueOf(metrics, "loss"));
}

// The file holds each number exactly, so a resumed run's means are those of an unbroken one.
void Reporter::replay(const Record &record) {
  if (record.split != "train")
    return;
  ++stepsReplayed_;
  tally(record.values);
  if (record.step % run_.stepsPerEpoch == 0)
    epochMeans_.take();
}

void Reporter::trained(int64_t step, const Metrics &metrics, double seconds) {
  ++stepsDone_;
  stepSeconds_ += seconds;
  const double windowedLoss = tally(metrics);
  Record record{"train", step, {{"epoch", epochOf(step)}}, metrics};
  record.values.emplace_back("windowed_loss", windowedLoss);
  record.values.emplace_back("step_ms", std::round(seconds * 1e7) / 1e4);
  file_.append(record);

  if (console_.wantsProgress() || step == run_.lastStep) {
    const double left = static_cast<double>((run_.lastStep - step) * run_.batchSize);
    console_.showProgress(static_cast<double>(step) / static_cast<double>(run_.lastStep),
                          fmt::format("step {}/{}  loss {:#.4g}  lr {:.2e}  {:.0f} ex/s  {} left",
                                      step, run_.lastStep, windowedLoss, valueOf(metrics, "lr"),
                                      examplesPerSecond(),
                                      formatDuration(left / examplesPerSecond())));
  }
  if (step % run_.stepsPerEpoch == 0) {
    const Record epoch{"epoch", step, record.counts, epochMeans_.take()};
    file_.append(epoch);
    console_.print(fmt::format("epoch {}  step {}{}", epochOf(step), step, listed(epoch.values)));
  }
}

void Reporter::evaluated(const std::string &split, int64_t step, const Metrics &metrics,
                         int64_t examples) {
  file_.append({split, step, {{"epoch", epochOf(step)}, {"examples", examples}}, metrics});
  console_.print(fmt::format("{}  step {}{}  examples {}", split, step, listed(metrics), examples));
}

double Reporter::examplesPerSecond() const {
  return stepsDone_ == 0 ? 0 : static_cast<double>(stepsDone_ * run_.batchSize) / stepSeconds_;
}

} // namespace dtc
