#pragma once

#include "runtime/train/console.h"
#include "runtime/train/metrics_file.h"

namespace dtc {

/// Tells how a run goes, in metrics.jsonl and on the console. Only the first rank has one.
class Reporter {
public:
  struct Run {
    /// Of the checkpoint that the run continues from, or 0.
    int64_t startStep = 0;
    /// Where it will stop.
    int64_t lastStep = 0;
    int64_t stepsPerEpoch = 0;
    int64_t batchSize = 0;
    /// Steps in the windowed loss.
    int64_t window = 0;
  };

  /// Whether a model's metric may not have this name, because the lines already use it.
  static bool isReserved(std::string_view name);

  Reporter(const std::string &metricsPath, const Run &run, std::optional<int> terminalColumns);

  void note(const std::string &line) { console_.print(line); }
  /// Also reports the epoch that the step completes, if it does.
  void trained(int64_t step, const Metrics &metrics, double seconds);
  void evaluated(const std::string &split, int64_t step, const Metrics &metrics, int64_t examples);
  void sync() { file_.sync(); }

  /// Over the steps since the start or the resumption, without evaluation and saving.
  double examplesPerSecond() const;

private:
  /// Adds a step to the running means, and returns the windowed loss.
  double tally(const Metrics &metrics);
  void replay(const Record &record);
  int64_t epochOf(int64_t step) const { return (step - 1) / run_.stepsPerEpoch + 1; }

  Run run_;
  Console console_;
  MeanMetrics epochMeans_;
  WindowedMean windowedLoss_;
  int64_t stepsReplayed_ = 0;
  /// After the members above, which it feeds while it is constructed.
  MetricsFile file_;
  int64_t stepsDone_ = 0;
  double stepSeconds_ = 0;
};

} // namespace dtc
