#pragma once

#include "runtime/run/run.h"
#include "runtime/train/console.h"
#include "runtime/train/means.h"
#include "runtime/train/tensorboard.h"

namespace dtc {

/// Tells how a run goes, in its logs and on the console. Only the first rank has one.
class Reporter {
public:
  struct Course {
    /// Where it starts or continues.
    Progress start;
    /// Where it will stop.
    int64_t lastStep = 0;
    Recipe::Log log;
    Metrics hyperparameters;
  };

  /// Throws an InputError, and changes nothing, if it cannot read the log so far.
  Reporter(const RunFolder &folder, Course course, std::optional<int> terminalColumns);
  /// Writes the recipe, opens the event file, and says what runs where. `origin` says where the
  /// state came from, or is empty.
  void begin(Run &run, const std::string &origin);
  /// Says where the results are, or how to go on.
  void end(Run &run, bool isInterrupted, double seconds);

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
  void addToMeans(const Metrics &metrics, bool isSkipped);
  void describeMachine(Run &run);
  bool replay(const Record &record);
  void append(const Record &record);
  void addHyperparameters(Record &record);
  void showProgress(const StepReport &report);
  /// Epochs count from the start of the data.
  double epochsAt(int64_t step) const;
  int64_t epochOf(int64_t step) const;
  bool endsEpoch(int64_t step) const;

  Course course_;
  Console console_;
  MeanMetrics epochMeans_;
  LossMeans loss_;
  /// As the file last gave them.
  std::map<std::string, double> loggedHyperparameters_;
  int64_t stepsReplayed_ = 0;
  /// After the members above, which it feeds while it is constructed.
  MetricsFile file_;
  std::optional<TensorBoardFile> tensorboard_;
  int64_t stepsDone_ = 0;
  double stepSeconds_ = 0;
  double dataSeconds_ = 0;
};

} // namespace dtc
