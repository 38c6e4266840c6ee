// A plan with its state on one rank. dtc-run's loop and the C++ library both train through this.
#pragma once

#include "runtime/run/array_batches.h"
#include "runtime/run/checkpointer.h"
#include "runtime/run/step_report.h"

#include <atomic>
#include <set>

namespace dtc {

/// A whole tensor in row-major order.
struct HostTensor {
  TensorSpec spec;
  std::vector<std::byte> bytes;
};

/// Owns the executor, the state and the checkpoints. It prints nothing, and leaves to its caller
/// when to step, evaluate and save:
///
///     Run run(plan, options, Settings::of(plan, options), ranks);
///     run.begin(run.load({.order = order}));
///     while (run.progress().step < run.progress().totalSteps)
///       run.step(batches);
///     run.save();
///
/// Every rank makes the same calls. A BatchSource names the program that is run, so all programs of
/// the plan work on the one state. After an InputError from a member, the state is as it was.
class Run {
public:
  /// Set, by any thread or a signal handler on any rank, to end a long call early.
  using StopFlag = std::atomic<bool>;
  /// Gets the outputs for one batch, and how many of its rows are real.
  using BatchVisitor = FunctionRef<void(const Outputs &outputs, int64_t rows)>;

  /// `plan` and `ranks` outlive this. The state has no values until `load` or `loadForEvaluation`.
  Run(const fb::PlanT &plan, RunOptions options, Settings settings, Group &ranks);
  Run(const Run &) = delete;
  Run &operator=(const Run &) = delete;

  const fb::PlanT &plan() const { return executor_.plan(); }
  Group &ranks() const { return executor_.ranks(); }
  const RunOptions &options() const { return options_; }
  /// Hyperparameters that have been set since the last save may be missing from it.
  const Recipe &recipe() const { return settings_.recipe; }
  Executor &executor() { return executor_; }
  Checkpointer &checkpoints() { return checkpoints_; }
  /// Its `step` is the last one that has finished.
  const Progress &progress() const { return progress_; }

  /// Sets the state as the options say. Nothing on disk changes, so the caller may still give up.
  Start load(DataIdentity data) { return checkpoints_.start(std::move(data)); }
  /// Commits to what `load` returned, and writes the run's folder. Returns warnings for the user.
  std::vector<std::string> begin(Start start);
  /// In place of those two, for a run that only evaluates. `numbering` has the fingerprints of the
  /// data's words and classes.
  void loadForEvaluation(Fingerprints numbering);
  /// Replaces the weights with those of one of the run's checkpoints. That ends training.
  void loadWeights(int64_t step);

  /// Trains on the next batch. Throws a RunError if the report has a failure.
  StepReport step(BatchSource &batches);

  /// The two halves of `step`. On a GPU the next step may start before the last has finished, which
  /// keeps the device busy. All must have finished before any other member is called.
  void startStep(BatchSource &batches);
  /// If this throws a BadBatch, later steps are dropped. If there were any, call `recover`.
  StepReport finishStep();
  int64_t unfinishedSteps() const { return std::ssize(unfinished_); }
  /// Whether a step must finish before another starts.
  bool isBusy() const { return unfinishedSteps() > executor_.device().runsAhead(); }

  /// Whether a step has run after one with a bad batch, so that the state is that of no step.
  bool needsRecovery() const { return needsRecovery_; }
  /// Gets the state of the last good step back, by repeating the steps since the last save. If it
  /// is stopped, the run is at an earlier step.
  void recover(BatchSource &batches, const StopFlag &stop);

  /// Throws a BadBatch if the rows that fill up the last of `batches` change the results of the
  /// state at `progress`. Each evaluation begins with this, but it may be called right after
  /// `load`.
  void testFiller(BatchSource &batches, const Progress &progress);
  /// Runs the evaluation program of `batches` over all examples. Returns false if it was stopped.
  bool forEachBatch(BatchSource &batches, BatchVisitor visit, const StopFlag &stop = {});
  /// The loss, the model's metrics and those of [eval]; nothing if it was stopped. Each example
  /// counts once, whatever the batch size and the number of ranks.
  std::optional<Metrics> evaluate(BatchSource &batches, const StopFlag &stop = {});
  /// The tensors of `eval.outputs`, with a row for each example.
  std::map<std::string, HostTensor> predict(BatchSource &batches);
  /// Notes that the last step has been validated, and whether `save.best` makes it the best.
  bool recordValidation(const Metrics &metrics);

  /// Holds for the steps to come, and after a save also across a resume. It is cheap enough to call
  /// before each step.
  void setHyperparameter(const std::string &key, double value);
  /// A parameter or a buffer by the model's name for it, or the optimizer's state by its name in a
  /// checkpoint.
  HostTensor read(const std::string &name) const;
  /// Every rank gives the whole tensor. Its 16-bit copy, if it has one, follows.
  void write(const std::string &name, const HostArray &values);

  /// Writes a checkpoint of the last step into `options.out`, and returns its folder. If that step
  /// has one already, only what is not in tensors is brought up to date.
  std::string save(bool inBackground = false);

private:
  /// A run of a program that has started and not finished.
  struct Launch {
    const BatchSource *batches;
    int64_t batch;
    int64_t step;
  };

  void launch(BatchSource &batches, const Scalars &scalars, int64_t batch);
  Outputs finishLaunch();
  bool launchAll(BatchSource &batches, const Progress &progress, BatchVisitor visit,
                 const StopFlag &stop);
  void dropLaunches();
  void thinOutWarnings(StepReport &report);
  void addOverrides(const std::map<std::string, double> &hyperparameters);
  const fb::StateT &findState(const std::string &name) const;

  RunOptions options_;
  Settings settings_;
  Executor executor_;
  Checkpointer checkpoints_;
  Progress progress_;
  std::deque<Launch> unfinished_;
  bool needsRecovery_ = false;
  /// Set once `loadWeights` has replaced the state.
  std::optional<int64_t> weightsStep_;
  /// Whether `write` has been called since the last step or save.
  bool isWritten_ = false;
  /// Hyperparameters that the executor has, and `settings_` does not yet.
  std::map<std::string, double> unrecorded_;
  /// The sizes of the sets that have passed `testFiller`.
  std::set<int64_t> testedSizes_;
  /// How often each kind of warning has come up.
  std::map<std::string, uint64_t> warningCounts_;
};

} // namespace dtc
