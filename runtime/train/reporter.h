#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/train/console.h"
#include "runtime/train/run_folder.h"
#include "runtime/train/step_report.h"
#include "runtime/train/tensorboard.h"

namespace dtc {

/// Tells how a run goes, in its logs and on the console. Only the first rank has one.
class Reporter {
public:
  struct Run {
    /// Where it starts or continues.
    Progress start;
    /// Where it will stop.
    int64_t lastStep = 0;
    Recipe::Log log;
    Metrics hyperparameters;
  };

  /// Throws an InputError, and changes nothing, if it cannot read the log so far.
  Reporter(const RunFolder &folder, Run run, std::optional<int> terminalColumns);
  /// Writes the recipe and opens the event file.
  void begin(const RunFolder &folder);

  void note(const std::string &line) { console_.print(line); }
  void warn(const std::string &line) { console_.warn(line); }
  /// Also reports the epoch that the step completes, if it does.
  void trained(const StepReport &report);
  /// With `bestStep`, the weights were that step's.
  void evaluated(const std::string &split, int64_t step, const Metrics &metrics, int64_t examples,
                 std::optional<int64_t> bestStep);
  /// Comes before a checkpoint, whose history the logs must hold.
  void sync();

  /// These two are over the steps since the start or the resumption, without evaluation and saving.
  double examplesPerSecond() const;
  double dataSeconds() const { return dataSeconds_; }

private:
  /// Adds a step to the running means.
  void tally(const Metrics &metrics, bool isSkipped);
  bool replay(const Record &record);
  void append(const Record &record);
  void addHyperparameters(Record &record);
  void showProgress(const StepReport &report);
  void showWarnings(const StepReport &report);
  /// Epochs count from the start of the data.
  double epochsAt(int64_t step) const;
  int64_t epochOf(int64_t step) const;
  bool endsEpoch(int64_t step) const;

  Run run_;
  Console console_;
  MeanMetrics epochMeans_;
  LossMeans loss_;
  /// As the file last gave them.
  std::map<std::string, double> loggedHyperparameters_;
  int64_t stepsReplayed_ = 0;
  /// After the members above, which it feeds while it is constructed.
  MetricsFile file_;
  std::optional<TensorBoardFile> tensorboard_;
  /// How often each kind of warning has come up.
  std::map<std::string, uint64_t> warnings_;
  int64_t stepsDone_ = 0;
  double stepSeconds_ = 0;
  double dataSeconds_ = 0;
};

} // namespace dtc
